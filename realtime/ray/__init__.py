"""What `ray_serve.py` needs to run the app as Ray Serve replicas."""
