lab_impute:
  target: local
  outputs:
    local:
      type: duckdb
      path: "{{ env_var('LAB_IMPUTE_DB', 'lab_impute.duckdb') }}"
      threads: 2
      config_options:
        autoinstall_known_extensions: false
