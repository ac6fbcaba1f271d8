"""One cloud in, boxes and labels out: the steps on the host, around a backend."""
