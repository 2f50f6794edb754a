"""The event-sourced model: `decide` turns a command into an event, `evolve` applies it."""
