# SPDX-License-Identifier: BSD-2-Clause
# Prometheus alert rules for `qplink metrics`. The thresholds are a start: fit them to your cluster.
groups:
  - name: qplink
    rules:
      - alert: QplinkNotReporting
        expr: changes(qplink_uptime_seconds[10m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The metrics of {{ $labels.instance }} have stood still. Check qplinkd, and the timer that writes them."

      - alert: QplinkRestarting
        expr: resets(qplink_uptime_seconds[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "qplinkd keeps restarting on {{ $labels.instance }}. See its journal."

      - alert: QplinkRailDown
        expr: >
          qplink_device_active_ports < max_over_time(qplink_device_active_ports[1d])
          or (max_over_time(qplink_device_active_ports[1d]) > 0 unless qplink_device_active_ports)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} has lost a port. Run qplink devices."

      - alert: QplinkPathsDead
        expr: qplink_device_dead_paths > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Connections through {{ $labels.device }} on {{ $labels.instance }} carry no packets. Run qplink paths."

      - alert: QplinkServiceFailing
        expr: >
          sum without (transport) (rate(qplink_service_failures_total{reason!~"rejected|cancelled|draining|admin_closed"}[5m]))
          > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Service '{{ $labels.service }}' fails with {{ $labels.reason }} on {{ $labels.instance }}. Run qplink failures."

      - alert: QplinkHandshakesSlow
        expr: histogram_quantile(0.99, rate(qplink_service_handshake_seconds_bucket[10m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Handshakes for '{{ $labels.service }}' take over a second on {{ $labels.instance }}. Run qplink show."

      - alert: QplinkKeysDiffer
        expr: >
          increase(qplink_refused_wrong_key_total[10m]) + increase(qplink_refused_no_key_here_total[10m])
          + increase(qplink_refused_no_key_there_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} shares no cluster key with a peer. Run qplink failures."

      - alert: QplinkLeftDraining
        expr: qplink_draining == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused new connections for hours. Run qplink resume."

      - alert: QplinkLogLost
        expr: increase(qplink_log_lines_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The log of qplinkd on {{ $labels.instance }} is not being read."
