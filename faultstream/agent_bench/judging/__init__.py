"""An agent judged from outside: what it did about each fault, whether its claim was true, and how often."""
