"""The pure core: events, neighborhoods, the CF-tree and the methods. It has no I/O or clock."""
