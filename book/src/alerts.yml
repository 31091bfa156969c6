groups:
  - name: millstream
    rules:
      - alert: JobStuck
        expr: millstream_job_state{state="stuck"} == 1
        annotations:
          summary: A stage has stopped making progress. The log and the dashboard name it.

      - alert: CheckpointsFail
        expr: millstream_checkpoint_failures_in_a_row >= 3 or increase(millstream_checkpoint_failures_total[30m]) >= 10
        annotations:
          summary: Checkpoints keep failing, so exactly-once output is not committed.

      - alert: LagGrows
        expr: |
          max by (job, stage) (millstream_watermark_lag_seconds > 300 and deriv(millstream_watermark_lag_seconds[10m]) > 0.05)
        for: 10m
        annotations:
          summary: Event time is over five minutes behind the clock, and falls further behind.
