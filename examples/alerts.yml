# Prometheus alerting rules for the metrics of `vacuum metrics`.
groups:
  - name: htcondor-vacuum
    rules:
      - alert: VacuumPressureStopped
        expr: time() - vacuum_last_cycle_timestamp_seconds > 600
        annotations:
          summary: The pressure script has finished no cycle for 10 minutes, so no machines start.
      - alert: VacuumScheddDown
        expr: vacuum_schedd_up == 0
        for: 10m
        annotations:
          summary: The schedd that holds the machines does not answer.
      - alert: VacuumTypeFailing
        expr: vacuum_mode{mode="failing"} == 1
        for: 1h
        annotations:
          summary: "Machines of {{ $labels.machinetype }} end in errors; run `vacuum why`."
      - alert: VacuumTypeFault
        expr: vacuum_fault == 1
        for: 30m
        annotations:
          summary: "{{ $labels.machinetype }} has a {{ $labels.part }} fault; run `vacuum why`."
      - alert: VacuumBadNode
        expr: max by (node) (vacuum_node_avoided) == 1
        annotations:
          summary: "Machines fail on {{ $labels.node }} and work elsewhere."
      - alert: VacuumAccountingBehind
        expr: vacuum_accounting_lag_seconds > 86400 or delta(vacuum_accounting_gaps[1d]) > 0
        annotations:
          summary: Usage is not reaching APEL, or some was lost; run `vacuum apel check`.
