"""Training both networks from KITTI and SemanticKITTI folders."""
