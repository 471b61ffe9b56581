"""How results look in a terminal. A command imports these only when it has one to show."""
