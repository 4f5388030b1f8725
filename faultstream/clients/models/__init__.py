"""Language models behind one interface, with retries, a budget of calls and a transcript."""
