"""Tables, figures and the HTML report of simulation results."""
