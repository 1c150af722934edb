rule_files:
  - ../../deploy/prometheus/alerts.yml

tests:
  - name: a trainer dies and the last worker leaves, while a replay of files merely ends
    interval: 1m
    input_series:
      - {series: 'up{job="trainer"}', values: 1x5 0x10}
      - {series: 'up{job="worker"}', values: 1x5 stale}
      - {series: 'up{job="collector"}', values: 1 0x15}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ServiceDown", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (job) (ALERTS{alertname="ServiceDown", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{job="trainer"}', value: 1}, {labels: '{job="worker"}', value: 1}]

  - name: a live collector dies
    interval: 1m
    input_series:
      - {series: 'up{job="worker"}', values: 1x15}
      - {series: 'up{job="collector"}', values: 1x5 0x10}
      - {series: 'tweetcat_feed_last_event_timestamp_seconds{job="collector"}', values: 0+60x5 stale}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ServiceDown", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (job) (ALERTS{alertname="ServiceDown", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{job="collector"}', value: 1}]

  - name: a worker stalls
    interval: 1m
    input_series:
      - {series: 'tweetcat_healthy{job="worker"}', values: 1 0 1x3 0x10}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ServiceUnhealthy", alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (job) (ALERTS{alertname="ServiceUnhealthy", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{job="worker"}', value: 1}]

  - name: the feed stops
    interval: 1m
    input_series:
      - {series: 'tweetcat_feed_last_event_timestamp_seconds{job="collector"}', values: 0+60x10 600x10}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FeedSilent", alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (job) (ALERTS{alertname="FeedSilent", alertstate="firing"})
        eval_time: 18m
        exp_samples: [{labels: '{job="collector"}', value: 1}]

  - name: a worker falls behind while the trainer catches up
    interval: 1m
    input_series:
      - {series: 'tweetcat_lag_records{job="worker"}', values: 0+2000x30}
      - {series: 'tweetcat_lag_records{job="trainer"}', values: 900000-2000x30}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="LagGrowing", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (job) (ALERTS{alertname="LagGrowing", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{job="worker"}', value: 1}]

  - name: waiting posts age
    interval: 1m
    input_series:
      - {series: 'tweetcat_oldest_unread_seconds{job="worker"}', values: 0+60x60}
      - {series: 'tweetcat_retention_seconds{job="worker", service="worker"}', values: 3600x60}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="LagNearRetention", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (job) (ALERTS{alertname="LagNearRetention", alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{job="worker"}', value: 1}]

  - name: a feed changes its format, while a worker meets only the odd bad record
    interval: 1m
    input_series:
      - {series: 'tweetcat_dead_letters_total{job="collector"}', values: 0x10 0+50x20}
      - {series: 'tweetcat_posts_total{job="collector"}', values: 0+1000x10 10000x20}
      - {series: 'tweetcat_dead_letters_total{job="worker"}', values: 0+5x30}
      - {series: 'tweetcat_posts_total{job="worker"}', values: 0+100000x30}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="DeadLettersRising", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (job) (ALERTS{alertname="DeadLettersRising", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: '{job="collector"}', value: 1}]

  - name: hits collapse after six steady hours
    interval: 1m
    input_series:
      - {series: 'tweetcat_live_hits_total{job="worker"}', values: 0+60x360 21600+10x120}
      - {series: 'tweetcat_live_said_total{job="worker"}', values: 0+80x480}
      - {series: 'tweetcat_live_true_total{job="worker"}', values: 0+100x480}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="AccuracyFalling", alertstate="firing"})
        eval_time: 6h
        exp_samples: []
      - expr: count by (job) (ALERTS{alertname="AccuracyFalling", alertstate="firing"})
        eval_time: 8h
        exp_samples: [{labels: '{}', value: 1}]

  - name: a few posts prove nothing
    interval: 1m
    input_series:
      - {series: 'tweetcat_live_hits_total{job="worker"}', values: 0+1x360 360x120}
      - {series: 'tweetcat_live_said_total{job="worker"}', values: 0+1x480}
      - {series: 'tweetcat_live_true_total{job="worker"}', values: 0+1x480}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="AccuracyFalling", alertstate="firing"})
        eval_time: 8h
        exp_samples: []

  - name: posts flow and no model follows, until one is pinned on purpose
    interval: 1m
    input_series:
      - {series: 'tweetcat_model_published_timestamp_seconds{job="worker"}', values: -86000x120}
      - {series: 'tweetcat_model_pinned{job="worker"}', values: 0x60 1x60}
      - {series: 'tweetcat_posts_total{job="trainer"}', values: 0+1000x120}
      - {series: 'tweetcat_window_posts{job="trainer"}', values: 5000x120}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ModelStale", alertstate="firing"})
        eval_time: 30m
        exp_samples: []
      - expr: count by (job) (ALERTS{alertname="ModelStale", alertstate="firing"})
        eval_time: 50m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="ModelStale", alertstate="firing"})
        eval_time: 70m
        exp_samples: []

  - name: an old model suits a quiet feed
    interval: 1m
    input_series:
      - {series: 'tweetcat_model_published_timestamp_seconds{job="worker"}', values: -86000x60}
      - {series: 'tweetcat_model_pinned{job="worker"}', values: 0x60}
      - {series: 'tweetcat_posts_total{job="trainer"}', values: 0+1x60}
      - {series: 'tweetcat_window_posts{job="trainer"}', values: 5000x60}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="ModelStale", alertstate="firing"})
        eval_time: 50m
        exp_samples: []

  - name: the budget runs low
    interval: 1m
    input_series:
      - {series: 'tweetcat_feed_budget_spent_posts{job="collector"}', values: 0+100x10}
      - {series: 'tweetcat_feed_budget_posts{job="collector"}', values: 1000x10}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="BudgetNearlySpent", alertstate="firing"})
        eval_time: 8m
        exp_samples: []
      - expr: count by (job) (ALERTS{alertname="BudgetNearlySpent", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{job="collector"}', value: 1}]
