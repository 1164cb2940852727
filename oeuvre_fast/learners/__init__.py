"""Learners: each file has a public class beside its kernel."""
