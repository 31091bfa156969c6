rule_files: [../../book/src/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'millstream_job_state{job="a",state="stuck"}', values: 0 0 1 1 0 }
      - { series: 'millstream_job_state{job="a",state="restoring"}', values: 1 1 0 0 0 }
      - { series: 'millstream_checkpoint_failures_in_a_row{job="a"}', values: 0 1 2 3 0 }
      - { series: 'millstream_watermark_lag_seconds{job="a",stage="growing"}', values: 0+20x40 }
      - { series: 'millstream_watermark_lag_seconds{job="a",stage="steady"}', values: 900+0x40 }
      - { series: 'millstream_watermark_lag_seconds{job="a",stage="replay"}', values: 90000-600x40 }
    alert_rule_test:
      - { eval_time: 1m, alertname: JobStuck }
      - eval_time: 2m
        alertname: JobStuck
        exp_alerts:
          - exp_labels: { job: a, state: stuck }
            exp_annotations: { summary: A stage has stopped making progress. The log and the dashboard name it. }
      - { eval_time: 2m, alertname: CheckpointsFail }
      - eval_time: 3m
        alertname: CheckpointsFail
        exp_alerts:
          - exp_labels: { job: a }
            exp_annotations: { summary: "Checkpoints keep failing, so exactly-once output is not committed." }
      - { eval_time: 4m, alertname: CheckpointsFail }
      - { eval_time: 20m, alertname: LagGrows }
      - eval_time: 30m
        alertname: LagGrows
        exp_alerts:
          - exp_labels: { job: a, stage: growing }
            exp_annotations: { summary: "Event time is over five minutes behind the clock, and falls further behind." }
