# SPDX-License-Identifier: BSD-2-Clause
# For `promtool test rules`: only the rails and services that are sick alert.
rule_files: [../../conf/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'qplink_uptime_seconds{instance="a"}', values: 0+60x20}
      - {series: 'qplink_device_active_ports{instance="a",device="mlx5_0"}', values: 1x20}
      - {series: 'qplink_device_active_ports{instance="a",device="mlx5_1"}', values: 1x5 0x15}
      - {series: 'qplink_device_active_ports{instance="a",device="gone"}', values: 1x5 stale}
      - {series: 'qplink_device_dead_paths{instance="a",device="mlx5_0"}', values: 0x20}
      - series: 'qplink_service_failures_total{instance="a",service="blocks",reason="busy"}'
        values: 0+60x20
      - series: 'qplink_service_failures_total{instance="a",service="bulk",reason="rejected"}'
        values: 0+60x20
    promql_expr_test:
      - expr: count by (alertname, device, service) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="QplinkRailDown",device="gone"}', value: 1}
          - {labels: '{alertname="QplinkRailDown",device="mlx5_1"}', value: 1}
          - {labels: '{alertname="QplinkServiceFailing",service="blocks"}', value: 1}
