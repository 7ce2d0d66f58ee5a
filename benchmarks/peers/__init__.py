"""Other int8 libraries, each set up the way that it runs fastest."""
