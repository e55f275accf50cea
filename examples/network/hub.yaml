# The account `network` owns a gateway that is tagged role=hub. Each resource attaches one spoke's
# VPC to it, and holds all that this takes in both accounts.
kind: tgw_attachment
name: prod
account: network
spec:
  transit_gateway: {tags: {role: hub}}
  vpc: {account: prod, cidr: 10.1.0.0/16}
  routes: [10.0.0.0/8]
  # The hub's peers in other regions learn the way back to this VPC.
  peer_routes: true
  # This VPC may reach the hub account's own VPCs, and resolve its private names.
  open_default_groups: true
  private_zones: all
  # Whatever is behind `routes` may call this VPC's API.
  ingress:
    - {group: api, port: 443}
  tags: {team: payments}
---
kind: tgw_attachment
name: staging
account: network
spec:
  transit_gateway: {tags: {role: hub}}
  vpc: {account: staging, cidr: 10.2.0.0/16}
  # Only the hub account's shared services, and not prod.
  routes: [10.0.0.0/16]
  private_zones: all
