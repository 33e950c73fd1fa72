add_executable(berth-api
  access.c admission.c attach.c attachments.c catalog.c changes.c hosts.c lifecycle.c lineage.c
  main.c node_client.c nodes.c options.c owners.c policies.c pools.c protocol_nbd.c protocol_rnbd.c
  push.c reconciler.c reply.c request.c routes.c schema.c sessions.c settings.c tenants.c tokens.c
  usage.c volumes.c)
target_link_libraries(berth-api PRIVATE
  berth_auth berth_http_client berth_http_server berth_quota_json berth_sqlite)
