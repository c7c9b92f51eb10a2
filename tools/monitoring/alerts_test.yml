# promtool test rules tools/monitoring/alerts_test.yml
#
# Samples are a minute apart. In each test the instances are named for what happens to them, and
# the expected samples list every instance that fires: the others must stay quiet.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: a server is down after two minutes of failed scrapes
    interval: 1m
    input_series:
      - {series: 'up{job="troupe", instance="dead"}', values: 1 1 0 0 0}
      - {series: 'up{job="troupe", instance="blip"}', values: 1 1 1 0 0}
      - {series: 'up{job="troupe", instance="healthy"}', values: 1 1 1 1 1}
      - {series: 'up{job="other", instance="not-troupe"}', values: 0 0 0 0 0}
    alert_rule_test:
      - {alertname: TroupeDown, eval_time: 3m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="TroupeDown", instance="dead"}', value: 1}

  - name: three restarts in a quarter of an hour fire, and an upgrade with a rollback does not
    interval: 1m
    input_series:
      - series: process_start_time_seconds{job="troupe", instance="crashing"}
        values: 0 50 110 170x20
      - series: process_start_time_seconds{job="troupe", instance="rolled-back"}
        values: 0 50 110 110x20
    alert_rule_test:
      - {alertname: TroupeRestarting, eval_time: 20m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="TroupeRestarting", instance="crashing"}', value: 1}

  - name: one corrupted choice fires, and an old one does not
    interval: 1m
    input_series:
      - {series: 'vllm:corrupted_requests_total{job="troupe", instance="new"}', values: 0 0 1x10}
      - {series: 'vllm:corrupted_requests_total{job="troupe", instance="old"}', values: 3x12}
    alert_rule_test:
      - {alertname: TroupeCorruptedRequests, eval_time: 8m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="TroupeCorruptedRequests", instance="new"}', value: 1}

  - name: one failure of the server's fires, and those that a client causes only warn if they last
    interval: 1m
    input_series:
      - series: troupe_request_errors_total{instance="failing", cause="server"}
        values: 0 0 1x20
      - series: troupe_request_errors_total{instance="one-slow-reader", cause="reply"}
        values: 0 0 1x20
      - series: troupe_request_errors_total{instance="bad-schema", cause="constraint"}
        values: 0+5x22
    alert_rule_test:
      - {alertname: TroupeRequestErrors, eval_time: 8m, exp_alerts: []}
      - {alertname: TroupeClientsFailing, eval_time: 10m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="TroupeRequestErrors", instance="failing"}', value: 1}
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TroupeClientsFailing", instance="bad-schema"}', value: 1}

  - name: lasting 503s fire, and one full queue or a client's mistakes do not
    interval: 1m
    input_series:
      - series: troupe_requests_rejected_total{instance="overloaded", reason="queue_full"}
        values: 0+5x10
      - series: troupe_requests_rejected_total{instance="too-late", reason="overloaded"}
        values: 0+5x10
      - series: troupe_requests_rejected_total{instance="draining", reason="unavailable"}
        values: 0+5x10
      - series: troupe_requests_rejected_total{instance="one-burst", reason="queue_full"}
        values: 0x4 500x5
      - series: troupe_requests_rejected_total{instance="bad-client", reason="invalid"}
        values: 0+500x10
    alert_rule_test:
      - {alertname: TroupeRefusingRequests, eval_time: 5m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="TroupeRefusingRequests", instance="overloaded"}', value: 1}
          - {labels: '{alertname="TroupeRefusingRequests", instance="too-late"}', value: 1}
          - {labels: '{alertname="TroupeRefusingRequests", instance="draining"}', value: 1}

  - name: recomputing 11% of tokens fires while preemptions go on, and 9.5% does not
    interval: 1m
    input_series:
      - series: troupe_computed_tokens_total{instance="thrashing", kind="recompute"}
        values: 0+110x10 1100x5
      - {series: 'troupe_computed_tokens_total{instance="thrashing", kind="decode"}', values: 0+890x16}
      - {series: 'vllm:num_preemptions_total{instance="thrashing"}', values: 0+3x10 30x5}
      # 95 is over 10% of the useful tokens, and under 10% of all of them.
      - {series: 'troupe_computed_tokens_total{instance="mild", kind="recompute"}', values: 0+95x16}
      - {series: 'troupe_computed_tokens_total{instance="mild", kind="prefill"}', values: 0+505x16}
      - {series: 'troupe_computed_tokens_total{instance="mild", kind="decode"}', values: 0+400x16}
      - {series: 'vllm:num_preemptions_total{instance="mild"}', values: 0+3x16}
      - series: troupe_computed_tokens_total{instance="recovering", kind="recompute"}
        values: 0+500x16
      - {series: 'troupe_computed_tokens_total{instance="recovering", kind="decode"}', values: 0+500x16}
      - {series: 'vllm:num_preemptions_total{instance="recovering"}', values: 40x16}
      - {series: 'troupe_computed_tokens_total{instance="idle", kind="recompute"}', values: 900x16}
      - {series: 'troupe_computed_tokens_total{instance="idle", kind="decode"}', values: 100x16}
      - {series: 'vllm:num_preemptions_total{instance="idle"}', values: 40x16}
    alert_rule_test:
      - {alertname: TroupeThrashing, eval_time: 5m, exp_alerts: []}
      - {alertname: TroupeThrashing, eval_time: 13m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="TroupeThrashing", instance="thrashing"}', value: 1}

  - name: a growing queue fires, and a steady, draining or emptying one does not
    interval: 1m
    input_series:
      - {series: 'vllm:num_requests_waiting{job="troupe", instance="growing"}', values: 0+2x15}
      - {series: 'vllm:num_requests_waiting{job="troupe", instance="steady"}', values: 300x15}
      - {series: 'vllm:num_requests_waiting{job="troupe", instance="draining"}', values: 0 900-50x14}
      - series: vllm:num_requests_waiting{job="troupe", instance="emptying"}
        values: 0 10 20 0 40 50 0 70 80 0 100 110 0 130 140 0
    alert_rule_test:
      - {alertname: TroupeQueueGrowing, eval_time: 8m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="TroupeQueueGrowing", instance="growing"}', value: 1}

  - name: 26% of work abandoned fires in two minutes, and 24%, a few leavers or lost drafts do not
    interval: 1m
    input_series:
      - {series: 'troupe_work_tokens_total{instance="wasteful", fate="abandoned"}', values: 0+260x4}
      - {series: 'troupe_work_tokens_total{instance="wasteful", fate="delivered"}', values: 0+740x4}
      - {series: 'troupe_requests_total{instance="wasteful", outcome="abort"}', values: 0+20x4}
      - {series: 'troupe_work_tokens_total{instance="mild", fate="abandoned"}', values: 0+240x4}
      - {series: 'troupe_work_tokens_total{instance="mild", fate="delivered"}', values: 0+360x4}
      - {series: 'troupe_work_tokens_total{instance="mild", fate="draft_rejected"}', values: 0+400x4}
      - {series: 'troupe_requests_total{instance="mild", outcome="abort"}', values: 0+20x4}
      - {series: 'troupe_work_tokens_total{instance="quiet", fate="abandoned"}', values: 0+900x4}
      - {series: 'troupe_work_tokens_total{instance="quiet", fate="delivered"}', values: 0x4}
      - {series: 'troupe_requests_total{instance="quiet", outcome="abort"}', values: 0+2x4}
    alert_rule_test:
      - {alertname: TroupeWastingWork, eval_time: 1m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="TroupeWastingWork", instance="wasteful"}', value: 1}

  - name: 21% of clients leaving fires, and 19%, a trickle or one burst does not
    interval: 1m
    input_series:
      - {series: 'troupe_requests_total{instance="deserted", outcome="abort"}', values: 0+21x5}
      - {series: 'troupe_requests_total{instance="deserted", outcome="stop"}', values: 0+79x5}
      - {series: 'troupe_requests_total{instance="mild", outcome="abort"}', values: 0+19x5}
      - {series: 'troupe_requests_total{instance="mild", outcome="stop"}', values: 0+81x5}
      - {series: 'troupe_requests_total{instance="trickle", outcome="abort"}', values: 0+2x5}
      - {series: 'troupe_requests_total{instance="one-burst", outcome="abort"}', values: 0 500x4}
    alert_rule_test:
      - {alertname: TroupeClientsLeaving, eval_time: 3m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples:
          - {labels: '{alertname="TroupeClientsLeaving", instance="deserted"}', value: 1}

  - name: waits of over half a minute fire if they go on
    interval: 1m
    input_series:
      - {series: 'troupe_oldest_waiting_seconds{instance="stuck"}', values: 0 31 45 31}
      - {series: 'troupe_oldest_waiting_seconds{instance="busy"}', values: 0 29 29 29}
      - {series: 'troupe_oldest_waiting_seconds{instance="one-burst"}', values: 0 40 100 0}
    alert_rule_test:
      - {alertname: TroupeLongWait, eval_time: 2m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="TroupeLongWait", instance="stuck"}', value: 1}

  - name: 94% attainment fires whatever the misses are, and 96% or a trickle of misses does not
    interval: 1m
    input_series:
      - {series: 'troupe_requests_within_slo_total{instance="slow", engine="0"}', values: 0+94x20}
      - {series: 'troupe_requests_missed_slo_total{instance="slow", reason="slow"}', values: 0+6x20}
      - {series: 'troupe_requests_within_slo_total{instance="shedding", engine="0"}', values: 0+94x20}
      - series: troupe_requests_missed_slo_total{instance="shedding", reason="abort"}
        values: 0+3x20
      - series: troupe_requests_missed_slo_total{instance="shedding", reason="refused"}
        values: 0+3x20
      - {series: 'troupe_requests_within_slo_total{instance="fast", engine="0"}', values: 0+48x20}
      - {series: 'troupe_requests_within_slo_total{instance="fast", engine="1"}', values: 0+48x20}
      - {series: 'troupe_requests_missed_slo_total{instance="fast", reason="slow"}', values: 0+4x20}
      - {series: 'troupe_requests_within_slo_total{instance="trickle", engine="0"}', values: 0x20}
      - series: troupe_requests_missed_slo_total{instance="trickle", reason="slow"}
        values: 0+1x20
    alert_rule_test:
      - {alertname: TroupeMissingSlo, eval_time: 10m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TroupeMissingSlo", instance="slow"}', value: 1}
          - {labels: '{alertname="TroupeMissingSlo", instance="shedding"}', value: 1}
