# berth-csi's controller. It takes the tenant's token from this job's Nomad variable:
#   nomad var put nomad/jobs/berth-csi-controller token=@acme.token
variable "api" { type = string }
variable "tenant" { type = string }
variable "ca_file" { default = "/etc/berth/agent-ca.crt" }
variable "program" { default = "/usr/bin/berth-csi" }

job "berth-csi-controller" {
  priority = 90

  # Every tenant's token passes through the controller, so choose clients that run no tenant's jobs.
  constraint {
    attribute = "${meta.berth_controller}"
    value     = "true"
  }

  group "controller" {
    task "plugin" {
      driver = "raw_exec"

      config {
        command = var.program
        args = [
          "--endpoint", "${CSI_ENDPOINT}",
          "--api", var.api,
          "--ca-file", var.ca_file,
          "--token-file", "${NOMAD_SECRETS_DIR}/token",
          "--tenant", var.tenant,
        ]
      }

      template {
        data        = "{{ with nomadVar \"nomad/jobs/berth-csi-controller\" }}{{ .token }}{{ end }}"
        destination = "secrets/token"
        perms       = "0600"
        change_mode = "noop"
      }

      csi_plugin {
        id   = "berth"
        type = "controller"
      }

      resources {
        cpu    = 50
        memory = 128
      }
    }
  }
}
