"""The forms that a data set comes in. Each reader gives `None` for a folder of another form."""
