data_dir             = "/var/lib/nomad"
disable_update_check = true

server {
  enabled          = true
  bootstrap_expect = 1
}

client {
  enabled           = true
  network_interface = "eth0"
  cpu_total_compute = 2000
  # These would ask a cloud's metadata service, or look for servers that a lab does not have.
  options = { "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault" }
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

plugin "raw_exec" {
  config { enabled = true }
}

plugin "docker" {
  config {
    infra_image = "localhost/bb:1"
    gc { image = false }
  }
}
