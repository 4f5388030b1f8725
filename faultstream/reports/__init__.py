"""Results as people read them: the words that the terminal and the HTML page share, and the page."""
