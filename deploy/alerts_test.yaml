# promtool test rules deploy/alerts_test.yaml
#
# Each case asks for all alerts, so it also shows which ones stay quiet.
# Replica a is the owner and b the standby. Trouble starts at 10m.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a quiet night, with a standby
    interval: 1m
    input_series:
      - &alive {series: 'feedgate_build_info{job="gate",instance="a"}', values: 1x600}
      - &broker {series: 'feedgate_broker_up{job="gate",instance="a"}', values: 1x600}
      - &owner {series: 'feedgate_source_owner{job="gate",instance="a",source="main"}', values: 1x600}
      - &up {series: 'feedgate_source_up{job="gate",instance="a",source="main"}', values: 1x600}
      - &notStopped {series: 'feedgate_source_stopped{job="gate",instance="a",source="main"}', values: 0x600}
      - &notHeld {series: 'feedgate_source_held_back{job="gate",instance="a",source="main"}', values: 0x600}
      - &contact {series: 'feedgate_last_contact_timestamp_seconds{job="gate",instance="a",source="main"}', values: 0+60x600}
      - &standbyOwner {series: 'feedgate_source_owner{job="gate",instance="b",source="main"}', values: 0x600}
      - &standbyUp {series: 'feedgate_source_up{job="gate",instance="b",source="main"}', values: 0x600}
      - &standbyContact {series: 'feedgate_last_contact_timestamp_seconds{job="gate",instance="b",source="main"}', values: 0x600}
      - {series: 'feedgate_last_record_timestamp_seconds{job="gate",instance="a",source="main"}', values: 0x600}
      - {series: 'feedgate_stream_bytes{job="gate",instance="a",stream="X"}', values: 9000x600}
      - {series: 'feedgate_stream_max_bytes{job="gate",instance="a",stream="X"}', values: 0x600}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1d])', eval_time: 10h}

  - name: a failover
    interval: 1m
    input_series:
      - *alive
      - *broker
      - {series: 'feedgate_source_owner{job="gate",instance="a",source="main"}', values: 1x9 stale}
      - {series: 'feedgate_source_up{job="gate",instance="a",source="main"}', values: 1x9 stale}
      - {series: 'feedgate_source_owner{job="gate",instance="b",source="main"}', values: 0x10 1x50}
      - {series: 'feedgate_source_up{job="gate",instance="b",source="main"}', values: 0x10 1x50}
      - {series: 'feedgate_last_contact_timestamp_seconds{job="gate",instance="b",source="main"}', values: 0x10 660+60x50}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1d])', eval_time: 1h}

  - name: one lost connection
    interval: 1m
    input_series:
      - *alive
      - *owner
      - *contact
      - {series: 'feedgate_source_up{job="gate",instance="a",source="main"}', values: 1x9 0 1x50}
      - {series: 'feedgate_source_errors_total{job="gate",instance="a",source="main"}', values: 0x9 3x50}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1d])', eval_time: 1h}

  - name: a revoked key
    interval: 1m
    input_series:
      - *alive
      - *broker
      - *owner
      - *notStopped
      - *notHeld
      - *standbyOwner
      - *standbyUp
      - *standbyContact
      - {series: 'feedgate_source_up{job="gate",instance="a",source="main"}', values: 1x9 0x50}
      - {series: 'feedgate_source_errors_total{job="gate",instance="a",source="main"}', values: 0x9 2+2x50}
    promql_expr_test:
      - {expr: &firing 'sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})', eval_time: 11m}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="FeedgateSourceDown",source="main"}', value: 1}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="FeedgateSourceDown",source="main"}', value: 1}

  - name: a frozen socket that the gateway notices
    interval: 1m
    input_series:
      - *alive
      - *broker
      - *owner
      - {series: 'feedgate_last_contact_timestamp_seconds{job="gate",instance="a",source="main"}', values: 0+60x10 600x50}
      - {series: 'feedgate_source_up{job="gate",instance="a",source="main"}', values: 1x10 0x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="FeedgateSourceDown",source="main"}', value: 1}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FeedgateSourceDown",source="main"}', value: 1}

  - name: a frozen socket that the gateway does not notice
    interval: 1m
    input_series:
      - *alive
      - *broker
      - *owner
      - *up
      - *notHeld
      - *standbyOwner
      - *standbyUp
      - *standbyContact
      - {series: 'feedgate_last_contact_timestamp_seconds{job="gate",instance="a",source="main"}', values: 0+60x10 600x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 13m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="FeedgateSourceSilent",source="main"}', value: 1}

  - name: no owner at all
    interval: 1m
    input_series:
      - *alive
      - *broker
      - *standbyOwner
      - *standbyUp
      - *standbyContact
      - {series: 'feedgate_source_owner{job="gate",instance="a",source="main"}', values: 1x9 0x50}
      - {series: 'feedgate_source_up{job="gate",instance="a",source="main"}', values: 1x9 0x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="FeedgateSourceUnowned",source="main"}', value: 1}

  - name: a broker outage pages once
    interval: 1m
    input_series:
      - *alive
      - *standbyOwner
      - *standbyUp
      - *standbyContact
      - {series: 'feedgate_broker_up{job="gate",instance="a"}', values: 1x9 0x50}
      - {series: 'feedgate_source_owner{job="gate",instance="a",source="main"}', values: 1x9 0x50}
      - {series: 'feedgate_source_up{job="gate",instance="a",source="main"}', values: 1x9 0x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FeedgateBrokerDown"}', value: 1}

  - name: the standby alone loses the broker
    interval: 1m
    input_series:
      - *alive
      - *broker
      - {series: 'feedgate_broker_up{job="gate",instance="b"}', values: 1x9 0x50}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1d])', eval_time: 1h}

  - name: a stopped source
    interval: 1m
    input_series:
      - *alive
      - *owner
      - *notHeld
      - {series: 'feedgate_source_up{job="gate",instance="a",source="main"}', values: 1x9 0x50}
      - {series: 'feedgate_source_stopped{job="gate",instance="a",source="main"}', values: 0x9 1x50}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FeedgateSourceStopped",source="main"}', value: 1}

  - name: a stream fills up
    interval: 1m
    input_series:
      - *alive
      - *owner
      - *up
      - {series: 'feedgate_last_contact_timestamp_seconds{job="gate",instance="a",source="main"}', values: 0+60x10 600x50}
      - {series: 'feedgate_source_held_back{job="gate",instance="a",source="main"}', values: 0x9 1x50}
      - {series: 'feedgate_stream_bytes{job="gate",instance="a",stream="X"}', values: 90x60}
      - {series: 'feedgate_stream_max_bytes{job="gate",instance="a",stream="X"}', values: 100x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="FeedgateStreamFilling",stream="X"}', value: 1}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FeedgateStreamFilling",stream="X"}', value: 1}
          - {labels: '{alertname="FeedgateSourceHeldBack",source="main"}', value: 1}

  - name: one deployment of two is gone
    interval: 1m
    input_series:
      - {series: 'feedgate_build_info{job="gate",instance="a"}', values: 1x9 stale}
      - {series: 'feedgate_build_info{job="other",instance="c"}', values: 1x600}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m}
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="FeedgateGone"}', value: 1}
      - expr: *firing
        eval_time: 9h
        exp_samples:
          - {labels: '{alertname="FeedgateGone"}', value: 1}

  - name: no gateway was ever scraped
    interval: 1m
    input_series:
      - {series: 'up{job="gate"}', values: 0x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="FeedgateGone"}', value: 1}

  - name: every new socket freezes too
    interval: 1m
    input_series:
      - *alive
      - *owner
      - *up
      - *contact
      - &errors {series: 'feedgate_source_errors_total{job="gate",instance="a",source="main"}', values: 0x10 1+1x50}
      - {series: 'feedgate_records_published_total{job="gate",instance="a",source="main"}', values: 0+5x10 50x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 13m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="FeedgateSourceFlapping",source="main"}', value: 1}

  - name: sockets break, and records still flow
    interval: 1m
    input_series:
      - *alive
      - *up
      - *errors
      - {series: 'feedgate_records_published_total{job="gate",instance="a",source="main"}', values: 0+5x60}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1d])', eval_time: 1h}

  - name: a gap
    interval: 1m
    input_series:
      - *alive
      - {series: 'feedgate_gaps_total{job="gate",instance="a",source="main",reason="expired"}', values: 0x49 1x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 49m}
      - expr: *firing
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="FeedgateGap",source="main",reason="expired"}', value: 1}
      - {expr: *firing, eval_time: 90m}

  - name: a gap before the first scrape
    interval: 1m
    input_series:
      - *alive
      - {series: 'feedgate_gaps_total{job="gate",instance="a",source="main",reason="expired"}', values: _x10 1x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="FeedgateGap",source="main",reason="expired"}', value: 1}
      - {expr: *firing, eval_time: 50m}

  - name: a gap before the first scrape after a restart
    interval: 1m
    input_series:
      - *alive
      - {series: 'feedgate_gaps_total{job="gate",instance="a",source="main",reason="expired"}', values: 0x49 stale _x4 1x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 56m
        exp_samples:
          - {labels: '{alertname="FeedgateGap",source="main",reason="expired"}', value: 1}
      - {expr: *firing, eval_time: 100m}

  - name: rejected input
    interval: 1m
    input_series:
      - *alive
      - {series: 'feedgate_rejected_total{job="gate",instance="a",source="main",reason="too_deep"}', values: 0x9 1x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="FeedgateRejected",source="main",reason="too_deep"}', value: 1}
      - {expr: *firing, eval_time: 50m}

  - name: a short rate limit, then a long one
    interval: 1m
    input_series:
      - *alive
      - {series: 'feedgate_rate_limit_wait_seconds_total{job="gate",instance="a",source="main"}', values: 0x9 30x9 3600x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FeedgateRateLimited",source="main"}', value: 1}

  - name: one consumer catches up and one does not
    interval: 1m
    input_series:
      - *alive
      - {series: 'feedgate_consumer_pending_messages{job="gate",instance="a",stream="X",consumer="quick"}', values: 50000-2000x25}
      - {series: 'feedgate_consumer_pending_messages{job="gate",instance="a",stream="X",consumer="stuck"}', values: 50000x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FeedgateConsumerBehind",stream="X",consumer="stuck"}', value: 1}

  - name: storage that will be full in two days
    interval: 1m
    input_series:
      - *alive
      - {series: 'feedgate_storage_used_bytes{job="gate",instance="a"}', values: 100+1x600}
      - &storageLimit {series: 'feedgate_storage_limit_bytes{job="gate",instance="a"}', values: 3000x600}
    promql_expr_test:
      - {expr: *firing, eval_time: 64m}
      - expr: *firing
        eval_time: 65m
        exp_samples: &storageFilling
          - {labels: '{alertname="FeedgateStorageFilling"}', value: 1}

  - name: storage that is nearly full, until a purge
    interval: 1m
    input_series:
      - *alive
      - *storageLimit
      - {series: 'feedgate_storage_used_bytes{job="gate",instance="a"}', values: 2500x19 500x200}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: *storageFilling}
      - {expr: *firing, eval_time: 20m}
      - {expr: *firing, eval_time: 3h}

  - name: storage that grows slowly, and storage with no known limit
    interval: 1m
    input_series:
      - *alive
      - *storageLimit
      - {series: 'feedgate_storage_used_bytes{job="gate",instance="a"}', values: 100+0.1x600}
      - {series: 'feedgate_storage_used_bytes{job="other",instance="c"}', values: 100+1000x600}
      - {series: 'feedgate_storage_limit_bytes{job="other",instance="c"}', values: 0x600}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1d])', eval_time: 10h}

  - name: a stopped consumer with few records pending, on a stream that keeps an hour
    interval: 1m
    input_series:
      - *alive
      - {series: 'feedgate_stream_max_age_seconds{job="gate",instance="a",stream="X"}', values: 3600x90}
      - {series: 'feedgate_stream_max_age_seconds{job="gate",instance="a",stream="DISCOURSE"}', values: 0x90}
      - {series: 'feedgate_consumer_oldest_pending_age_seconds{job="gate",instance="a",stream="X",consumer="stopped"}', values: 0+60x60}
      - {series: 'feedgate_consumer_oldest_pending_age_seconds{job="gate",instance="a",stream="X",consumer="quick"}', values: 2x90}
      - {series: 'feedgate_consumer_oldest_pending_age_seconds{job="gate",instance="a",stream="DISCOURSE",consumer="stopped"}', values: 0+60x90}
    promql_expr_test:
      - {expr: *firing, eval_time: 35m}
      - expr: *firing
        eval_time: 36m
        exp_samples:
          - {labels: '{alertname="FeedgateConsumerLosingRecords",stream="X",consumer="stopped"}', value: 1}

  - name: one replica's reload fails, and another's needs a restart
    interval: 1m
    input_series:
      - *alive
      - {series: 'feedgate_config_last_reload_successful{job="gate",instance="a"}', values: 1x9 0x19 1x30}
      - {series: 'feedgate_config_restart_required{job="gate",instance="a"}', values: 0x60}
      - {series: 'feedgate_config_last_reload_successful{job="gate",instance="b"}', values: 1x60}
      - {series: 'feedgate_config_restart_required{job="gate",instance="b"}', values: 0x29 1x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m}
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="FeedgateConfigNotApplied",instance="a"}', value: 1}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="FeedgateConfigNotApplied",instance="b"}', value: 1}
