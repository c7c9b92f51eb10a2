# serve run tools/ray/serve.yaml
http_options:
  host: 127.0.0.1 # 0.0.0.0 serves other machines.
  port: 8000

applications:
  - name: troupe
    route_prefix: /
    import_path: troupe_ray:build_app
    args:
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      flags: [--max-model-len, 4096, --kv-cache-memory-bytes, 1G]
      deployment_config:
        ray_actor_options:
          num_cpus: 1
        autoscaling_config:
          min_replicas: 1
          max_replicas: 2
