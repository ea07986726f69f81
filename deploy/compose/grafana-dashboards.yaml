apiVersion: 1
providers:
  - name: feedgate
    type: file
    options:
      path: /etc/grafana/dashboards
