"""A model and what follows its loss, fed batch by batch. The command line stands on this layer."""
