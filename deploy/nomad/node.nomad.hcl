# berth-csi's node plugin, for the Nomad clients that are compute hosts. Each client has to be a
# host of the same name in Berth, and needs that host's token.
variable "api" { type = string }
variable "data_dir" {
  description = "The clients' data_dir."
  default     = "/opt/nomad/data"
}
variable "token_file" { default = "/etc/berth/agent.token" }
variable "ca_file" { default = "/etc/berth/agent-ca.crt" }
variable "program" { default = "/usr/bin/berth-csi" }

job "berth-csi-node" {
  type     = "system"
  priority = 90

  constraint {
    attribute = "${meta.berth_host}"
    value     = "true"
  }

  group "node" {
    task "plugin" {
      driver = "raw_exec"

      config {
        command = var.program
        args = [
          "--endpoint", "${CSI_ENDPOINT}",
          "--api", var.api,
          "--ca-file", var.ca_file,
          "--token-file", var.token_file,
          "--node", "${node.unique.name}",
        ]
      }

      csi_plugin {
        id   = "berth"
        type = "node"
        # Outside a container, the plugin has to be told the paths that Nomad itself uses.
        stage_publish_base_dir = "${var.data_dir}/client/csi/node/berth"
      }

      resources {
        cpu    = 50
        memory = 1024 # for e2fsck
      }
    }
  }
}
