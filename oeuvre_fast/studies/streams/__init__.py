"""Streams whose true loss is known: each file has a public class beside its kernel."""
