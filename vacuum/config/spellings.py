"""Keys from other releases of Vac: renamed ones, and ones that mean nothing under HTCondor."""

RENAMED = {
    "vm_model": "machine_model",
    "cernvm_signing_dn": "image_signing_dn",
    "rootpublickey": "root_public_key",
    "machineoutputs_days": "machines_dir_days",
    "joboutputs_days": "machines_dir_days",
    "mb_per_cpu": "mb_per_processor",
    "hs06_per_cpu": "hs06_per_processor",
    "disk_gb_per_cpu": "disk_gb_per_processor",
    "vcpu_per_machine": "cpu_per_machine",
}

PER_MACHINE = {
    "mb_per_machine": "mb_per_processor",
    "hs06_per_machine": "hs06_per_processor",
    "scratch_gb": "disk_gb_per_processor",
}
"""In 2015 every VM had `cpu_per_machine` processors, and these `[settings]` were per VM."""

_REASONS = {
    "HTCondor finds the worker nodes and shares them out": """
        factories total_processors cpu_total total_machines processors_per_superslot overload_per_processor
        overload_per_cpu udp_timeout_seconds machinegroup""",
    "each machine has its own network": "fix_networking forward_dev network_type nat_network bridge_device",
    "a machine's files live in its job's sandbox": "volume_group delete_old_files",
    "outputs are always kept, for machines_dir_days": "log_machineoutputs log_joboutputs",
    "nothing is reported to third parties": """
        vacmon_hostport version_logger gocdb_cert_file gocdb_key_file description""",
    "machines run under the vacuum account": "singularity_user",
    "Vac had retired it too": "domain_type cycle_seconds prolog epilog shutdown_command",
}
NO_EFFECT = {key: reason for reason, keys in _REASONS.items() for key in keys.split()}
