# Antiphon on Ray Serve: `serve run deploy/serve.yaml`. See docs/deployment.md.

proxy_location: EveryNode

http_options:
  # Beyond loopback, replicas start only if ANTIPHON_API_KEY is set on their node.
  host: 127.0.0.1
  port: 8000
  # Leave request_timeout_s unset: to Ray a whole call is one request.

applications:
  - name: antiphon
    route_prefix: /
    import_path: antiphon.realtime.ray_serve:build

    # The settings of `antiphon serve`, for each replica. A replica reserves threads x lanes CPUs,
    # and one GPU if the profile or device is a CUDA one.
    args:
      profile: cpu
      threads: 2
      max_sessions: 4
      log_format: json

    deployments:
      - name: Antiphon
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          # Calls for each replica. Below max_sessions, so that more replicas load while there
          # are still slots free.
          target_ongoing_requests: 2.5
          upscale_delay_s: 5
          downscale_delay_s: 600
        # How long the calls on a replica that is being retired may go on.
        graceful_shutdown_timeout_s: 600
        # To share a GPU or ask for one kind. This replaces both reservations.
        # ray_actor_options: {num_cpus: 4, num_gpus: 0.5, accelerator_type: L4}
