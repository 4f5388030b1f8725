"""What keeps an experiment from doing lasting harm."""
