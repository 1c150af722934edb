apiVersion: 1
providers:
  - name: tweetcat
    type: file
    options:
      path: /var/lib/grafana/dashboards
