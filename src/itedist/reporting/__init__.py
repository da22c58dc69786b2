"""Tables, figures and the HTML report of a study, generated from its result files."""
