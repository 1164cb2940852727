"""Tables and plots for people. In each of them, what a user wrote is shown as it is, and never read as markup."""
