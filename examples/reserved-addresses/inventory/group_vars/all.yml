---
# The nodes' subnet, and an Elastic IP with the tag vpcnet:elastic-ip=true.
app_subnet: subnet-0aaaaaaaaaaaaaaaa
proxy_elastic_ip: eipalloc-0bbbbbbbbbbbbbbbb

# To move a container, change its host and run the playbook again.
app_containers:
  db: {host: app1, image: docker.io/library/redis}
  proxy: {host: app1, image: docker.io/ubuntu/squid}
  web-1: {host: app1, image: docker.io/library/nginx}
  web-2: {host: app2, image: docker.io/library/nginx}
