"""`OnlineModel`, and the runs that it shares with the command line."""
