"""`nlpbench errors`: an HTML page that lists the errors of each system."""
