# Writes a line into the volume of volume.hcl.
job "writer" {
  type = "batch"

  group "writer" {
    volume "data" {
      type            = "csi"
      source          = "data"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }

    task "writer" {
      driver = "exec"
      # A new filesystem belongs to root. The client's option user.denylist has to allow root.
      user = "root"

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      config {
        command = "/bin/sh"
        args    = ["-c", "echo written by ${NOMAD_ALLOC_ID} >> /data/starts"]
      }
    }
  }
}
