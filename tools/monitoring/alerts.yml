# Alerts for Troupe servers scraped as job "troupe". docs/monitoring.md explains each one.
groups:
  - name: troupe
    rules:
      - alert: TroupeDown
        expr: up{job="troupe"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer on /metrics."
          action: >-
            Read the end of the server's log and start it again. If it is running, it may still be
            loading its model, or its --host and --port may not be the address that is scraped.

      # A failed engine exits, and a supervisor can bring it back between two scrapes.
      - alert: TroupeRestarting
        expr: changes(process_start_time_seconds{job="troupe"}[15m]) >= 3
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} restarted {{ $value }} times in 15 minutes."
          action: >-
            Read the log before each exit. If the process was killed for memory, lower
            --kv-cache-memory-bytes. If a step stalled, lower --max-num-batched-tokens or raise
            --step-timeout.

      - alert: TroupeRequestErrors
        expr: increase(troupe_request_errors_total{cause="server"}[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} failed requests that it had accepted."
          action: >-
            The server's log gives the cause. If requests outwaited --max-queue-time, add a replica.
            If a step stalled, lower --max-num-batched-tokens or raise --step-timeout.

      # One client can cause these on a healthy server.
      - alert: TroupeClientsFailing
        expr: rate(troupe_request_errors_total{cause!="server"}[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Requests to {{ $labels.instance }} keep failing over their {{ $labels.cause }}."
          action: >-
            The server's log names the requests. For constraint, the client must change its schema
            or pattern. For reply, have the client stream and read promptly, or raise
            --max-buffered-bytes or --max-unread-bytes.

      - alert: TroupeCorruptedRequests
        expr: increase(vllm:corrupted_requests_total{job="troupe"}[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "The model on {{ $labels.instance }} computed logits that are not finite."
          action: >-
            If the model runs in float16 on a GPU, use --dtype bfloat16. Otherwise check the
            checkpoint's weights, and then the machine's memory.

      # The other reasons for a rejection are the client's mistakes.
      - alert: TroupeRefusingRequests
        expr: |
          rate(troupe_requests_rejected_total{reason=~"queue_full|overloaded|unavailable"}[2m]) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} keeps answering 503 ({{ $labels.reason }})."
          action: >-
            For queue_full, add a replica, or raise --max-num-queued-reqs and
            --max-num-queued-tokens if clients can wait longer. For overloaded, requests could not
            be served within their clients' time-outs: add a replica. For unavailable, take the
            server out of rotation until /health answers 200.

      # One client that leaves a quiet server wastes all of its work, and that harms nobody.
      - alert: TroupeWastingWork
        expr: |
          sum without (fate) (rate(troupe_work_tokens_total{fate="abandoned"}[2m]))
            / sum without (fate) (rate(troupe_work_tokens_total[2m])) > 0.25
          and sum without (outcome) (increase(troupe_requests_total{outcome=~"abort|error"}[2m])) >= 10
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.instance }} spends {{ $value | humanizePercentage }} of its work on replies
            that nobody receives.
          action: >-
            Clients give up before their replies are ready. Add a replica, or refuse what cannot be
            served in time: have clients state their time-out, or set --max-queue-time or
            --max-num-queued-reqs to fit it.

      # This also sees those who leave the queue, or a stream, and so waste no work.
      - alert: TroupeClientsLeaving
        expr: |
          sum without (outcome) (rate(troupe_requests_total{outcome="abort"}[2m]))
            / sum without (outcome) (rate(troupe_requests_total[2m])) > 0.2
          and sum without (outcome) (increase(troupe_requests_total{outcome="abort"}[2m])) >= 10
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            The clients of {{ $value | humanizePercentage }} of the requests to
            {{ $labels.instance }} leave before the end.
          action: >-
            Open /dashboard and list the aborted requests. If they mostly waited, add a replica or
            raise --max-num-seqs. If they mostly ran, their clients' time-out is too short for the
            replies that they ask for.

      - alert: TroupeLongWait
        expr: troupe_oldest_waiting_seconds > 30
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            A request to {{ $labels.instance }} has waited {{ $value | humanizeDuration }} to run.
          action: >-
            Open /dashboard, whose requests in flight say what each waits for. For a slot, raise
            --max-num-seqs. For KV, raise --kv-cache-memory-bytes. If the device is always busy,
            add a replica.

      - alert: TroupeThrashing
        expr: |
          sum without (kind) (rate(troupe_computed_tokens_total{kind="recompute"}[2m]))
            / sum without (kind) (rate(troupe_computed_tokens_total[2m])) > 0.1
          and rate(vllm:num_preemptions_total[2m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} spends {{ $value | humanizePercentage }} of its computed tokens
            on work that preemptions threw away.
          action: >-
            The running choices outgrow the KV cache. Raise --kv-cache-memory-bytes (or
            --num-gpu-blocks-override, if it is set), or let fewer share it: leave out
            --admission-policy optimistic, or lower --max-num-seqs.

      # A burst that is draining has a negative slope, and a queue that empties is keeping up.
      - alert: TroupeQueueGrowing
        expr: |
          deriv(vllm:num_requests_waiting{job="troupe"}[5m]) * 60 > 1
          and min_over_time(vllm:num_requests_waiting{job="troupe"}[5m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The queue of {{ $labels.instance }} grows by {{ $value | printf "%.0f" }} choices a
            minute.
          action: >-
            See the reason in troupe_choices_waiting. For slots, raise --max-num-seqs and
            --max-num-batched-tokens. For kv or preempted, raise --kv-cache-memory-bytes (or
            --num-gpu-blocks-override, if it is set). If throughput does not rise, add a replica.

      # Misses have no engine label, since a refused request reaches none. Under 20 requests, one
      # slow reply would be a 5% miss.
      - alert: TroupeMissingSlo
        expr: |
          sum without (engine) (increase(troupe_requests_within_slo_total[10m]))
            / (
              sum without (engine) (increase(troupe_requests_within_slo_total[10m]))
                + sum without (reason) (increase(troupe_requests_missed_slo_total[10m])) >= 20
            ) < 0.95
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Only {{ $value | humanizePercentage }} of the requests to {{ $labels.instance }} meet
            the latency objectives.
          action: >-
            See the reason in troupe_requests_missed_slo_total. For abort or refused, or if first
            tokens miss --slo-ttft-ms, shorten the queue with a replica or a higher --max-num-seqs.
            If the gaps between tokens miss --slo-tpot-ms, lower --max-num-batched-tokens or
            --max-num-seqs.
