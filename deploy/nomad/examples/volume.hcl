# nomad volume create volume.hcl
id           = "data"
name         = "data"
type         = "csi"
plugin_id    = "berth"
capacity_min = "1GiB"

capability {
  access_mode     = "single-node-writer"
  attachment_mode = "file-system"
}

mount_options {
  fs_type = "ext4"
}

parameters {
  pool = "default"
  qos  = "iops.limit=5000"
}
