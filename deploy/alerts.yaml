# Replicas of one deployment share the labels namespace (if any) and job. A
# standby reports source_up 0 and source_owner 0, so most rules take the
# maximum over the replicas. "critical" should page.
groups:
  - name: feedgate
    rules:
      - alert: FeedgateGone
        expr: |
          max by (namespace, job) (max_over_time(feedgate_build_info[1d])) unless max by (namespace, job) (feedgate_build_info)
          or absent_over_time(feedgate_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No feedgate replica is being scraped."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgategone

      - alert: FeedgateBrokerDown
        expr: max by (namespace, job) (feedgate_broker_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica can use NATS: it is out of reach, or the embedded server cannot write to its disk."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgatebrokerdown

      - alert: FeedgateSourceUnowned
        expr: |
          max by (namespace, job, source) (feedgate_source_owner) == 0
          unless on (namespace, job) max by (namespace, job) (feedgate_broker_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica reads {{ $labels.source }}."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgatesourceunowned

      - alert: FeedgateSourceStopped
        expr: max by (namespace, job, source) (feedgate_source_stopped) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} has stopped until a person acts."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgatesourcestopped

      - alert: FeedgateSourceDown
        expr: |
          max by (namespace, job, source) (feedgate_source_up) == 0
          and max by (namespace, job, source) (feedgate_source_owner) == 1
          unless max by (namespace, job, source) (feedgate_source_stopped + feedgate_source_held_back) > 0
          unless on (namespace, job) max by (namespace, job) (feedgate_broker_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} cannot read its upstream."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgatesourcedown

      - alert: FeedgateSourceSilent
        expr: |
          time() - max by (namespace, job, source) (feedgate_last_contact_timestamp_seconds and feedgate_source_up == 1) > 180
          unless max by (namespace, job, source) (feedgate_source_held_back) == 1
          unless on (namespace, job) max by (namespace, job) (feedgate_broker_up) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} looks up, but its upstream has not answered for 3 minutes."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgatesourcesilent

      - alert: FeedgateSourceHeldBack
        expr: max by (namespace, job, source) (feedgate_source_held_back) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Storage is full, and takes no records from {{ $labels.source }}."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgatesourceheldback

      # A feed that takes each socket and then freezes is "up" nearly all the time.
      - alert: FeedgateSourceFlapping
        expr: |
          sum by (namespace, job, source) (increase(feedgate_source_errors_total[2m])) > 0
          and max by (namespace, job, source) (max_over_time(feedgate_source_up[2m])) == 1
          unless sum by (namespace, job, source) (increase(feedgate_records_published_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} connects, fails again and stores nothing."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgatesourceflapping

      - alert: FeedgateGap
        expr: |
          sum by (namespace, job, source, reason) (
            # A gap at start-up is counted before the first scrape, where increase() cannot see it.
            (feedgate_gaps_total unless last_over_time(feedgate_gaps_total[1h] offset 30m))
            or increase(feedgate_gaps_total[30m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} may have missed events ({{ $labels.reason }})."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgategap

      - alert: FeedgateRejected
        expr: sum by (namespace, job, source, reason) (increase(feedgate_rejected_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} got input that it could not publish ({{ $labels.reason }})."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgaterejected

      - alert: FeedgateRateLimited
        expr: sum by (namespace, job, source) (increase(feedgate_rate_limit_wait_seconds_total[1h])) > 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} was told to wait for over 10 minutes in an hour."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgateratelimited

      - alert: FeedgateStreamFilling
        expr: max by (namespace, job, stream) (feedgate_stream_bytes / (feedgate_stream_max_bytes > 0)) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} is over 80% full."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgatestreamfilling

      - alert: FeedgateStorageFilling
        expr: |
          max by (namespace, job) (feedgate_storage_used_bytes / (feedgate_storage_limit_bytes > 0)) > 0.8
          or max by (namespace, job) (
            # A trend counts once it is an hour old: a short burst says little about the next days.
            predict_linear(feedgate_storage_used_bytes[6h], 3 * 86400) / (feedgate_storage_limit_bytes > 0)
            and feedgate_storage_used_bytes offset 1h
          ) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "JetStream's storage is over 80% full, or will be full within 3 days."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgatestoragefilling

      - alert: FeedgateConsumerLosingRecords
        expr: |
          max by (namespace, job, stream, consumer) (feedgate_consumer_oldest_pending_age_seconds)
          / on (namespace, job, stream) group_left max by (namespace, job, stream) (feedgate_stream_max_age_seconds > 0) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Records that {{ $labels.consumer }} has not handled are over half way to expiring from {{ $labels.stream }}."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgateconsumerlosingrecords

      - alert: FeedgateConsumerBehind
        expr: max by (namespace, job, stream, consumer) (feedgate_consumer_pending_messages) > 10000
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} is over 10,000 records behind on {{ $labels.stream }}."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgateconsumerbehind

      - alert: FeedgateConfigNotApplied
        expr: max by (namespace, job, instance) (feedgate_config_last_reload_successful == 0 or feedgate_config_restart_required == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not run on the config that it was told to load."
          runbook_url: https://github.com/feedgate/feedgate/blob/main/docs/operations.md#feedgateconfignotapplied
