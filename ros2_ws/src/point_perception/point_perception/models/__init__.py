"""The two networks, their manifests, losses and checkpoints."""
