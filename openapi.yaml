openapi: 3.1.0
info:
  title: Berth
  version: 0.1.0
  summary: Multi-tenant volumes that compute hosts map over RNBD, NVMe over RDMA or TCP, or NBD.
  description: |
    A URL path can give most objects by name or by ID. Another tenant's objects look exactly like
    missing ones. Unknown fields and query parameters are refused. `x-roles` lists the roles that
    may use an operation. Every response has an `X-Request-Id`, which also appears in the log and
    the audit trail.

    docs/api.md explains the rules and states the limits. docs/glossary.md defines the terms.

    Later releases add fields and values to responses. Ignore fields that you do not know, and
    expect values other than those that `x-extensible-enum` lists.
servers:
  - url: http://127.0.0.1:7420
security:
  - token: []

paths:
  /readyz:
    get:
      operationId: getReadiness
      summary: Check that the node answers, has a pool and matches the catalog, and that the catalog has room
      security: []
      responses:
        '200':
          description: Ready.
          content: {application/json: {schema: {$ref: '#/components/schemas/Readiness'}}}
        default: {$ref: '#/components/responses/Problem'}

  /openapi.yaml:
    get:
      operationId: getContract
      summary: Read this file
      security: []
      responses:
        '200':
          description: This file.
          content: {application/yaml: {}}
        default: {$ref: '#/components/responses/Problem'}

  /metrics:
    get:
      operationId: getMetrics
      summary: Read the metrics
      x-roles: [operator, monitor]
      responses:
        '200':
          description: The metrics, in the text format of Prometheus.
          content: {text/plain: {}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/activity:
    get:
      operationId: listActivity
      summary: List the live rates of all tenants and attached volumes
      x-roles: [operator, monitor]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/ActivityPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/metering:
    get:
      operationId: listMetering
      summary: List the billing counters of all tenants, including deleted ones
      x-roles: [operator, monitor]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/MeteringPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/audit:
    get:
      operationId: listEvents
      summary: List the audit trail, oldest first
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - $ref: '#/components/parameters/event_id'
        - $ref: '#/components/parameters/outcome'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/EventPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/backups:
    post:
      operationId: createBackup
      summary: Download a backup of the catalog and the nodes' keys
      x-roles: [operator]
      responses:
        '200':
          description: The backup. Keep it secret, since it holds the keys.
          content: {application/vnd.sqlite3: {}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/adoptions:
    post:
      operationId: adoptNodeState
      summary: Let a restored catalog adopt the node's newer state
      x-roles: [operator]
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: '#/components/schemas/AdoptionRequest'}}}
      responses:
        '200':
          description: What the adoption has changed.
          content: {application/json: {schema: {$ref: '#/components/schemas/Adoption'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/checks:
    post:
      operationId: check
      summary: Compare the catalog with the node's records and its pools
      description: A check never deletes a volume's data, even with `repair`.
      x-roles: [operator]
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: '#/components/schemas/CheckRequest'}}}
      responses:
        '200':
          description: The differences.
          content: {application/json: {schema: {$ref: '#/components/schemas/Check'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/orphans/{id}:
    parameters:
      - {name: id, in: path, required: true, description: The ID of an orphan that a check has reported., schema: {type: string}}
    delete:
      operationId: deleteOrphan
      summary: Delete the data of a volume or snapshot that the catalog does not know
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/on_node'
      responses:
        '204':
          description: The object is gone, or never existed.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tokens:
    post:
      operationId: createOperatorToken
      summary: Issue a token for an operator, for monitoring or for joining nodes
      x-roles: [operator]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/OperatorTokenRequest'}}}
      responses:
        '201':
          description: The new token. No other reply shows its secret.
          content: {application/json: {schema: {$ref: '#/components/schemas/NewToken'}}}
        default: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listOperatorTokens
      summary: List the tokens with the role `operator`, `monitor` or `join`
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/TokenPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tokens/{token}:
    parameters:
      - $ref: '#/components/parameters/token'
    delete:
      operationId: revokeOperatorToken
      summary: Revoke a token with the role `operator`, `monitor` or `join`
      x-roles: [operator]
      responses:
        '204':
          description: The object is gone, or never existed.
        default: {$ref: '#/components/responses/Problem'}

  /v1/nodes:
    get:
      operationId: listNodes
      summary: List the storage nodes
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/NodePage'}}}
        default: {$ref: '#/components/responses/Problem'}
    post:
      operationId: joinNode
      summary: Add a storage node to the cluster, or change a node's address
      description: |
        First get the API's key from `POST /v1/join-offers`, and have the node trust it.
        `berthctl node join` does all of these steps.
      x-roles: [operator, join]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/NodeRequest'}}}
      responses:
        '200':
          description: The node had already joined.
          content: {application/json: {schema: {$ref: '#/components/schemas/Node'}}}
        '201':
          description: The node.
          content: {application/json: {schema: {$ref: '#/components/schemas/Node'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/join-offers:
    post:
      operationId: offerJoin
      summary: Get what a node needs in order to trust this API
      x-roles: [operator, join]
      responses:
        '200':
          description: The offer. It holds no secret.
          content: {application/json: {schema: {$ref: '#/components/schemas/JoinOffer'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/nodes/{node}:
    parameters:
      - $ref: '#/components/parameters/node'
    get:
      operationId: getNode
      summary: Read a storage node
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/if_match'
      responses:
        '200':
          description: The node.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Node'}}}
        default: {$ref: '#/components/responses/Problem'}
    patch:
      operationId: updateNode
      summary: Rename, cordon or drain a node, or set its zone
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/if_match'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/NodePatch'}}}
      responses:
        '200':
          description: The node.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Node'}}}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: retireNode
      summary: Retire a node that is empty or dead
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/if_match'
        - $ref: '#/components/parameters/give_up'
      responses:
        '204':
          description: The node is retired. It stays in the list of nodes.
        default: {$ref: '#/components/responses/Problem'}

  /v1/nodes/{node}/workers:
    parameters:
      - $ref: '#/components/parameters/node'
    get:
      operationId: getWorkers
      summary: Read the load, sessions and CPUs of a node's workers
      x-roles: [operator]
      responses:
        '200':
          description: The workers, as the node reports them now.
          content: {application/json: {schema: {$ref: '#/components/schemas/Workers'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/pools:
    get:
      operationId: listPools
      summary: List the pools
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/PoolPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/pools/{pool}:
    parameters:
      - $ref: '#/components/parameters/pool'
    get:
      operationId: getPool
      summary: Read a pool
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/on_node'
        - $ref: '#/components/parameters/if_match'
      responses:
        '200':
          description: The pool.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Pool'}}}
        default: {$ref: '#/components/responses/Problem'}
    patch:
      operationId: updatePool
      summary: Set the overcommit ratio, or the capacity that QoS divides between tenants
      description: |
        Absent fields stay unchanged, and `null` removes a value.
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/on_node'
        - $ref: '#/components/parameters/if_match'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/PoolPatch'}}}
      responses:
        '200':
          description: The pool.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Pool'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/pools/{pool}/measurements:
    parameters:
      - $ref: '#/components/parameters/pool'
    post:
      operationId: measurePool
      summary: Measure a pool's IOPS and bandwidth
      description: |
        Takes about 10 s.
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/on_node'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/MeasurementRequest'}}}
      responses:
        '200':
          description: The measured capacity. The pool's settings are not changed.
          content: {application/json: {schema: {$ref: '#/components/schemas/Measurement'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/pools/{pool}/abandon:
    parameters:
      - $ref: '#/components/parameters/pool'
    post:
      operationId: abandonPool
      summary: Give up a pool that is missing or has failed
      description: |
        The pool's volumes and snapshots become `lost`. No data is deleted. If a newly formatted
        disk pool or a blank filesystem is in the pool's place, it becomes the new pool. If the pool
        is no longer in the node's configuration, it disappears from the list of pools.
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/on_node'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/AbandonmentRequest'}}}
      responses:
        '200':
          description: How many volumes and snapshots this request has given up.
          content: {application/json: {schema: {$ref: '#/components/schemas/Abandonment'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/qos-policies:
    post:
      operationId: createPolicy
      summary: Create a QoS policy
      x-roles: [operator]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/PolicyRequest'}}}
      responses:
        '200':
          description: The object already existed, with the same settings.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Policy'}}}
        '201':
          description: Created.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Policy'}}}
        default: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listPolicies
      summary: List the QoS policies
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/PolicyPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/qos-policies/{policy}:
    parameters:
      - $ref: '#/components/parameters/policy'
    get:
      operationId: getPolicy
      summary: Read a QoS policy
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/if_match'
      responses:
        '200':
          description: The policy.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Policy'}}}
        default: {$ref: '#/components/responses/Problem'}
    patch:
      operationId: updatePolicy
      summary: Rename a QoS policy, or change it for every tenant and volume that uses it
      description: |
        Absent fields stay unchanged, and `null` removes a value.
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/if_match'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/PolicyPatch'}}}
      responses:
        '200':
          description: The policy.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Policy'}}}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deletePolicy
      summary: Delete a QoS policy that no tenant or volume uses, and the tenant defaults do not name
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/if_match'
      responses:
        '204':
          description: The object is gone, or never existed.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenant-defaults:
    get:
      operationId: getTenantDefaults
      summary: Read the quotas and QoS that new tenants get
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/if_match'
      responses:
        '200':
          description: The defaults.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/TenantDefaults'}}}
        default: {$ref: '#/components/responses/Problem'}
    patch:
      operationId: updateTenantDefaults
      summary: Change the quotas and QoS that new tenants get
      description: Absent fields stay unchanged, and `null` removes a default. Tenants that exist do not change.
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/if_match'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/TenantDefaultsPatch'}}}
      responses:
        '200':
          description: The defaults.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/TenantDefaults'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants:
    post:
      operationId: createTenant
      summary: Create a tenant
      description: |
        The tenant gets a copy of each tenant default that the request does not name. A value or
        `null` in the request overrides the default.
      x-roles: [operator]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/TenantRequest'}}}
      responses:
        '200':
          description: The object already existed, with the same settings.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Tenant'}}}
        '201':
          description: Created.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Tenant'}}}
        default: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listTenants
      summary: List the tenants
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
        - $ref: '#/components/parameters/label'
        - $ref: '#/components/parameters/state'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/TenantPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}:
    parameters:
      - $ref: '#/components/parameters/tenant'
    get:
      operationId: getTenant
      summary: Read a tenant
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/if_match'
      responses:
        '200':
          description: The tenant.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Tenant'}}}
        default: {$ref: '#/components/responses/Problem'}
    patch:
      operationId: updateTenant
      summary: Rename, suspend or resume a tenant, or change its settings
      description: |
        Absent fields stay unchanged. `null` lifts one quota, and `"quota": null` lifts them all.
        A quota below the current usage prevents further growth, but takes nothing away.
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/if_match'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/TenantPatch'}}}
      responses:
        '200':
          description: The tenant.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Tenant'}}}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteTenant
      summary: Delete a tenant that has no volumes or snapshots, and its tokens
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/force'
        - $ref: '#/components/parameters/if_match'
      responses:
        '202':
          description: Only with `force`. The tenant's data is being deleted in the background.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Tenant'}}}
        '204':
          description: The object is gone, or never existed.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/usage:
    parameters:
      - $ref: '#/components/parameters/tenant'
    get:
      operationId: getUsage
      summary: Read how much of each quota is in use, and the tenant's rates and latencies
      x-roles: [operator, admin, reader]
      responses:
        '200':
          description: The usage.
          content: {application/json: {schema: {$ref: '#/components/schemas/Usage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/capacity:
    parameters:
      - $ref: '#/components/parameters/tenant'
    get:
      operationId: listCapacity
      summary: List how much space the tenant has for new volumes in each pool
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
        - $ref: '#/components/parameters/in_pool'
        - $ref: '#/components/parameters/in_zone'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/RoomPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/activity:
    parameters:
      - $ref: '#/components/parameters/tenant'
    get:
      operationId: listTenantActivity
      summary: List the live rates of the tenant and its attached volumes
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/ActivityPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/metering:
    parameters:
      - $ref: '#/components/parameters/tenant'
    get:
      operationId: getMetering
      summary: Read the tenant's billing counters
      x-roles: [operator, admin, reader]
      responses:
        '200':
          description: The counters.
          content: {application/json: {schema: {$ref: '#/components/schemas/Metering'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/audit:
    parameters:
      - $ref: '#/components/parameters/tenant'
    get:
      operationId: listTenantEvents
      summary: List the tenant's audit trail, oldest first
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - $ref: '#/components/parameters/event_id'
        - $ref: '#/components/parameters/outcome'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/EventPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/hosts:
    parameters:
      - $ref: '#/components/parameters/tenant'
    get:
      operationId: listTenantHosts
      summary: List the hosts that the tenant may attach to
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/HostPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/tokens:
    parameters:
      - $ref: '#/components/parameters/tenant'
    post:
      operationId: createTenantToken
      summary: Issue a token for a tenant
      x-roles: [operator, admin]
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: '#/components/schemas/TenantTokenRequest'}}}
      responses:
        '201':
          description: The new token. No other reply shows its secret.
          content: {application/json: {schema: {$ref: '#/components/schemas/NewToken'}}}
        default: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listTenantTokens
      summary: List a tenant's tokens
      x-roles: [operator, admin]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/TokenPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/tokens/{token}:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/token'
    delete:
      operationId: revokeTenantToken
      summary: Revoke a tenant's token
      x-roles: [operator, admin]
      responses:
        '204':
          description: The object is gone, or never existed.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/volumes:
    parameters:
      - $ref: '#/components/parameters/tenant'
    post:
      operationId: createVolume
      summary: Create a volume, empty or as a clone
      x-roles: [operator, admin]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/VolumeRequest'}}}
      responses:
        '200':
          description: The object already existed, with the same settings.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        '201':
          description: Created.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        default: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listVolumes
      summary: List a tenant's volumes
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
        - $ref: '#/components/parameters/label'
        - $ref: '#/components/parameters/state'
        - $ref: '#/components/parameters/in_pool'
        - $ref: '#/components/parameters/node_id'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/VolumePage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/volumes/{volume}:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/volume'
    get:
      operationId: getVolume
      summary: Read a volume
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/if_match'
      responses:
        '200':
          description: The volume.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        default: {$ref: '#/components/responses/Problem'}
    patch:
      operationId: updateVolume
      summary: Grow or rename a volume, or change its labels or QoS
      description: |
        Absent fields stay unchanged, and `null` removes a value.
      x-roles: [operator, admin]
      parameters:
        - $ref: '#/components/parameters/if_match'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/VolumePatch'}}}
      responses:
        '200':
          description: The volume.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteVolume
      summary: Delete a volume that has no attachments. Its snapshots stay
      x-roles: [operator, admin]
      parameters:
        - $ref: '#/components/parameters/purge'
        - $ref: '#/components/parameters/if_match'
      responses:
        '204':
          description: The object is gone, or never existed.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/volumes/{volume}/usage:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/volume'
    get:
      operationId: getVolumeUsage
      summary: Read a volume's rates and latencies
      x-roles: [operator, admin, reader]
      responses:
        '200':
          description: The usage.
          content: {application/json: {schema: {$ref: '#/components/schemas/VolumeUsage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/volumes/{volume}/rollback:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/volume'
    post:
      operationId: rollBackVolume
      summary: Replace a detached volume's contents with those of one of its snapshots
      x-roles: [operator, admin]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/RollbackRequest'}}}
      responses:
        '200':
          description: The volume, which is `rolling_back` while a copy runs.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/volumes/{volume}/move:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/volume'
    post:
      operationId: moveVolume
      summary: Move a detached volume into another pool, zone or node
      x-roles: [operator, admin]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/MoveRequest'}}}
      responses:
        '200':
          description: The object is already at that destination, or is already being moved there.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        '202':
          description: The move has begun. The state is `moving` while the data is copied.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: cancelVolumeMove
      summary: Cancel a volume's move, and leave the volume where it was
      x-roles: [operator, admin]
      responses:
        '204':
          description: The move is cancelled, or there was none.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/volumes/{volume}/failure:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/volume'
    delete:
      operationId: clearVolumeFailure
      summary: Clear a detached volume's failure, so that it can be used although it may have lost writes
      x-roles: [operator]
      responses:
        '204':
          description: The failure is cleared, or there was none.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/deleted-volumes:
    parameters:
      - $ref: '#/components/parameters/tenant'
    get:
      operationId: listDeletedVolumes
      summary: List the deleted volumes that can still be restored
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/DeletedVolumePage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/deleted-volumes/{id}:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/deleted_volume'
    delete:
      operationId: purgeVolume
      summary: Purge a deleted volume, so that it can no longer be restored
      x-roles: [operator, admin]
      responses:
        '204':
          description: The object is gone, or never existed.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/deleted-volumes/{id}/restore:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/deleted_volume'
    post:
      operationId: restoreVolume
      summary: Restore a deleted volume
      x-roles: [operator, admin]
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: '#/components/schemas/RestoreRequest'}}}
      responses:
        '200':
          description: The volume.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Volume'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/volumes/{volume}/snapshots:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/volume'
    post:
      operationId: createSnapshot
      summary: Take a snapshot
      x-roles: [operator, admin]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/SnapshotRequest'}}}
      responses:
        '200':
          description: The object already existed, with the same settings.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}}
        '201':
          description: Created. The state is `creating` while a copy runs.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}}
        default: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listVolumeSnapshots
      summary: List a volume's snapshots
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
        - $ref: '#/components/parameters/label'
        - $ref: '#/components/parameters/state'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/SnapshotPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/snapshots:
    parameters:
      - $ref: '#/components/parameters/tenant'
    get:
      operationId: listSnapshots
      summary: List a tenant's snapshots
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
        - $ref: '#/components/parameters/label'
        - $ref: '#/components/parameters/state'
        - $ref: '#/components/parameters/volume_id'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/SnapshotPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/snapshots/{snapshot}:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/snapshot'
    get:
      operationId: getSnapshot
      summary: Read a snapshot
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/if_match'
      responses:
        '200':
          description: The snapshot.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}}
        default: {$ref: '#/components/responses/Problem'}
    patch:
      operationId: updateSnapshot
      summary: Rename a snapshot, or change its labels
      description: |
        Absent fields stay unchanged, and `null` removes a value.
      x-roles: [operator, admin]
      parameters:
        - $ref: '#/components/parameters/if_match'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/SnapshotPatch'}}}
      responses:
        '200':
          description: The snapshot.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteSnapshot
      summary: Delete a snapshot
      x-roles: [operator, admin]
      parameters:
        - $ref: '#/components/parameters/if_match'
      responses:
        '204':
          description: The object is gone, or never existed.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/snapshots/{snapshot}/move:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/snapshot'
    post:
      operationId: moveSnapshot
      summary: Move a snapshot into another pool, zone or node
      x-roles: [operator, admin]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/MoveRequest'}}}
      responses:
        '200':
          description: The object is already at that destination, or is already being moved there.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}}
        '202':
          description: The move has begun. The state is `moving` while the data is copied.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Snapshot'}}}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: cancelSnapshotMove
      summary: Cancel a snapshot's move, and leave the snapshot where it was
      x-roles: [operator, admin]
      responses:
        '204':
          description: The move is cancelled, or there was none.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/volumes/{volume}/attachments:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/volume'
    post:
      operationId: createAttachment
      summary: Attach a volume
      description: |
        The reply has what the client needs to connect: `credential` and `rnbd` for RNBD, `nvme` for
        NVMe, or `nbd` for NBD. With the operator's token, a successful attach also registers the
        host and allows the tenant on it.
      x-roles: [operator, admin]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/AttachmentRequest'}}}
      responses:
        '200':
          description: The object already existed, with the same settings.
          content: {application/json: {schema: {$ref: '#/components/schemas/Attachment'}}}
        '201':
          description: Created.
          content: {application/json: {schema: {$ref: '#/components/schemas/Attachment'}}}
        default: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listAttachments
      summary: List a volume's attachments, without credentials
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/AttachmentPage'}}}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteAttachments
      summary: Detach a volume from one host, or from all
      description: |
        After a 503 the detach goes on in the background. Repeat the request until it answers 204.
      x-roles: [operator, admin]
      parameters:
        - $ref: '#/components/parameters/on_host'
      responses:
        '204':
          description: No further IO of these attachments takes effect.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/volumes/{volume}/attachments/{attachment}:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/volume'
      - $ref: '#/components/parameters/attachment'
    get:
      operationId: getAttachment
      summary: Read an attachment with its credential
      description: |
        If the state is `attached`, the reply has `credential` and `rnbd` for RNBD, `nvme` for NVMe,
        or `nbd` for NBD. A host's token sees only that host's attachments. A `reader` token, or a
        suspended tenant's token, gets no credential.
      x-roles: [operator, admin, reader, host]
      responses:
        '200':
          description: The attachment.
          content: {application/json: {schema: {$ref: '#/components/schemas/Attachment'}}}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteAttachment
      summary: Detach a volume by the attachment's ID
      description: |
        After a 503 the detach goes on in the background. Repeat the request until it answers 204.
      x-roles: [operator, admin]
      responses:
        '204':
          description: No further IO of this attachment takes effect.
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/sessions:
    parameters:
      - $ref: '#/components/parameters/tenant'
    get:
      operationId: listSessions
      summary: List a tenant's sessions
      x-roles: [operator, admin, reader]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/SessionPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/sessions/{session}:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/session'
    get:
      operationId: getSession
      summary: Read a session
      x-roles: [operator, admin, reader]
      responses:
        '200':
          description: The session.
          content: {application/json: {schema: {$ref: '#/components/schemas/Session'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/tenants/{tenant}/sessions/{session}/credentials:
    parameters:
      - $ref: '#/components/parameters/tenant'
      - $ref: '#/components/parameters/session'
    post:
      operationId: issueCredential
      summary: Get a session's current or next credential
      description: |
        Safe to repeat. A host's token sees only that host's sessions.
      x-roles: [operator, admin, host]
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: '#/components/schemas/CredentialRequest'}}}
      responses:
        '200':
          description: The current credential.
          content: {application/json: {schema: {$ref: '#/components/schemas/SessionCredential'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/hosts:
    post:
      operationId: createHost
      summary: Register a compute host
      x-roles: [operator]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/HostRequest'}}}
      responses:
        '200':
          description: The object already existed, with the same settings.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Host'}}}
        '201':
          description: Created.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Host'}}}
        default: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listHosts
      summary: List the hosts
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/HostPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/hosts/{host}:
    parameters:
      - $ref: '#/components/parameters/host'
    get:
      operationId: getHost
      summary: Read a host
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/if_match'
      responses:
        '200':
          description: The host.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Host'}}}
        default: {$ref: '#/components/responses/Problem'}
    patch:
      operationId: updateHost
      summary: Record a host's number of CPUs
      description: |
        Absent fields stay unchanged, and `null` removes a value.
      x-roles: [operator, host]
      parameters:
        - $ref: '#/components/parameters/if_match'
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/HostPatch'}}}
      responses:
        '200':
          description: The host.
          headers: {ETag: {$ref: '#/components/headers/ETag'}}
          content: {application/json: {schema: {$ref: '#/components/schemas/Host'}}}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: deleteHost
      summary: Delete a host that has no attachments, and its tokens
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/if_match'
      responses:
        '204':
          description: The object is gone, or never existed.
        default: {$ref: '#/components/responses/Problem'}

  /v1/hosts/{host}/abilities:
    parameters:
      - $ref: '#/components/parameters/host'
    put:
      operationId: reportAbilities
      summary: Report which protocols the host can use
      description: |
        An attach with the protocol `auto` goes by the latest report. Send it from the host itself,
        since its source address tells whether the host can reach a node's loopback listeners. A
        report that changes nothing leaves no audit event.
      x-roles: [operator, host]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/AbilitiesRequest'}}}
      responses:
        '204':
          description: The report has replaced any earlier one.
        default: {$ref: '#/components/responses/Problem'}

  /v1/hosts/{host}/tenants/{tenant}:
    parameters:
      - $ref: '#/components/parameters/host'
      - $ref: '#/components/parameters/tenant'
    put:
      operationId: allowTenant
      summary: Let a tenant attach to the host
      x-roles: [operator]
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: '#/components/schemas/AllowanceRequest'}}}
      responses:
        '204':
          description: The tenant may attach.
        default: {$ref: '#/components/responses/Problem'}
    delete:
      operationId: disallowTenant
      summary: Withdraw a tenant's permission for a host on which it has no attachments
      x-roles: [operator]
      responses:
        '204':
          description: The tenant may not attach.
        default: {$ref: '#/components/responses/Problem'}

  /v1/hosts/{host}/tokens:
    parameters:
      - $ref: '#/components/parameters/host'
    post:
      operationId: createHostToken
      summary: Issue a token for a host
      x-roles: [operator]
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: '#/components/schemas/HostTokenRequest'}}}
      responses:
        '201':
          description: The new token. No other reply shows its secret.
          content: {application/json: {schema: {$ref: '#/components/schemas/NewToken'}}}
        default: {$ref: '#/components/responses/Problem'}
    get:
      operationId: listHostTokens
      summary: List a host's tokens
      x-roles: [operator]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/TokenPage'}}}
        default: {$ref: '#/components/responses/Problem'}

  /v1/hosts/{host}/tokens/{token}:
    parameters:
      - $ref: '#/components/parameters/host'
      - $ref: '#/components/parameters/token'
    delete:
      operationId: revokeHostToken
      summary: Revoke a host's token
      x-roles: [operator]
      responses:
        '204':
          description: The object is gone, or never existed.
        default: {$ref: '#/components/responses/Problem'}

  /v1/hosts/{host}/attachments:
    parameters:
      - $ref: '#/components/parameters/host'
    get:
      operationId: listHostAttachments
      summary: List a host's attachments, without credentials
      x-roles: [operator, host]
      parameters:
        - $ref: '#/components/parameters/page_size'
        - $ref: '#/components/parameters/page_token'
      responses:
        '200':
          description: One page.
          content: {application/json: {schema: {$ref: '#/components/schemas/AttachmentPage'}}}
        default: {$ref: '#/components/responses/Problem'}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    tenant: {name: tenant, in: path, required: true, description: A name or an ID., schema: {type: string}}
    host: {name: host, in: path, required: true, description: A name or an ID., schema: {type: string}}
    volume: {name: volume, in: path, required: true, description: A name or an ID., schema: {type: string}}
    snapshot: {name: snapshot, in: path, required: true, description: A name or an ID., schema: {type: string}}
    policy: {name: policy, in: path, required: true, description: A name or an ID., schema: {type: string}}
    pool: {name: pool, in: path, required: true, description: A name., schema: {type: string}}
    node: {name: node, in: path, required: true, description: A name or an ID., schema: {type: string}}
    attachment: {name: attachment, in: path, required: true, description: An ID., schema: {type: string}}
    session: {name: session, in: path, required: true, description: An ID., schema: {type: string}}
    token: {name: token, in: path, required: true, description: An ID., schema: {type: string}}
    deleted_volume: {name: id, in: path, required: true, description: An ID., schema: {type: string}}
    page_size:
      name: page_size
      in: query
      description: The most items in the page. A page of large items ends early, after about 1 MiB.
      schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
    page_token:
      name: page_token
      in: query
      description: The `next_page_token` of the previous page.
      schema: {type: string}
    label:
      name: label
      in: query
      description: Lists only objects that have all these labels. Give each as `KEY=VALUE` or `KEY`, separated by commas.
      schema: {type: string}
    state:
      name: state
      in: query
      description: Lists only objects in this state.
      schema: {type: string}
    in_pool:
      name: pool
      in: query
      description: Limits the list to the pool of this name.
      schema: {type: string}
    in_zone:
      name: zone
      in: query
      description: Counts only the nodes in this zone.
      schema: {type: string}
    on_node:
      name: node
      in: query
      description: A node's name or ID. Required if several nodes could be meant.
      schema: {type: string}
    node_id:
      name: node_id
      in: query
      description: Lists only the volumes that this node serves.
      schema: {type: string}
    give_up:
      name: force
      in: query
      description: Gives up a dead node's volumes, which become `lost`.
      schema: {type: boolean, default: false}
    volume_id:
      name: volume_id
      in: query
      description: Lists only the snapshots of this volume, which may have been deleted.
      schema: {type: string}
    on_host:
      name: host
      in: query
      description: A host's name or ID. Without it, all of the volume's attachments are detached.
      schema: {type: string}
    since:
      name: since
      in: query
      description: Lists only events from this second on.
      schema: {$ref: '#/components/schemas/Time'}
    until:
      name: until
      in: query
      description: Lists only events before this second.
      schema: {$ref: '#/components/schemas/Time'}
    event_id:
      name: id
      in: query
      description: Lists only events that have this ID in any field.
      schema: {type: string}
    outcome:
      name: outcome
      in: query
      description: Lists only events with this outcome.
      schema: {type: string}
    force:
      name: force
      in: query
      description: Deletes a suspended tenant with all its data.
      schema: {type: boolean, default: false}
    purge:
      name: purge
      in: query
      description: Deletes the volume for good, even if deleted volumes are normally kept for a restore.
      schema: {type: boolean, default: false}
    if_match:
      name: If-Match
      in: header
      description: The request answers 412 and does nothing, unless this header lists the object's current ETag.
      schema: {type: string}

  headers:
    ETag:
      description: The object's current version, for use in `If-Match`.
      required: true
      schema: {type: string}

  responses:
    Problem:
      description: A refusal or a failure (RFC 9457).
      headers:
        Retry-After: {description: 'With status 429, the seconds to wait. The caller is over its rate limit, or has too many requests open.', schema: {type: integer}}
      content: {application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}}

  schemas:
    Id: {type: string, pattern: '^[a-z]{3}_[0-9a-f]{24}$'}
    Name:
      type: string
      description: A name is case-sensitive, and must not look like an ID.
      pattern: '^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$'
    OptionalId: {type: [string, 'null'], pattern: '^[a-z]{3}_[0-9a-f]{24}$'}
    Time: {type: string, format: date-time}
    OptionalTime: {type: [string, 'null'], format: date-time}
    Count: {type: integer, format: int64, minimum: 0}
    OptionalCount: {type: [integer, 'null'], format: int64, minimum: 0}
    Limit:
      type: [integer, 'null']
      description: '`null` is unlimited.'
      format: int64
      minimum: 0
    PageToken:
      type: [string, 'null']
      description: '`null` on the last page.'

    Labels:
      type: object
      patternProperties: {'^[A-Za-z0-9._/-]+$': {type: string}}
    LabelsRequest:
      type: [object, 'null']
      description: A `PATCH` merges these into the existing labels. A `null` value removes one label, and `null` instead of the object removes all.
      propertyNames: {pattern: '^[A-Za-z0-9._/-]{1,128}$'}
      additionalProperties: {type: [string, 'null'], maxLength: 256}
    VolumeSize: {type: integer, format: int64, minimum: 4096, maximum: 1125899906842624, multipleOf: 4096}
    Progress: {type: [integer, 'null'], minimum: 0, maximum: 100, description: '`null` unless a copy is running.'}
    Lifetime:
      type: integer
      description: |
        The default and the maximum are the shorter of the server's `--token-lifetime` and the time
        that the issuing token has left. A `join` token lasts at most an hour by default.
      minimum: 1
      maximum: 315360000

    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code:
          type: string
          description: A stable code for programs to act on. docs/api.md explains each.
          x-extensible-enum:
            - invalid_request
            - invalid_page_token
            - not_supported
            - unauthenticated
            - forbidden
            - tenant_suspended
            - not_found
            - unknown_route
            - method_not_allowed
            - name_taken
            - attachment_differs
            - writer_conflict
            - in_use
            - volume_failed
            - data_missing
            - operation_in_progress
            - quota_exceeded
            - reservation_exceeded
            - qos_unenforceable
            - limit_reached
            - no_rdma_listener
            - no_nvme_listener
            - no_nbd_listener
            - abilities_unknown
            - no_common_protocol
            - session_live
            - unknown_generation
            - no_secrets
            - precondition_failed
            - body_too_large
            - uri_too_long
            - size_unsupported
            - rate_limited
            - internal_error
            - catalog_mismatch
            - catalog_unavailable
            - node_unavailable
            - node_retired
            - volume_lost
            - volume_damaged
            - pool_missing
            - catalog_full
            - node_busy
            - node_failed
            - no_space
        detail: {type: string, description: An explanation for people. Its wording may change.}

    Readiness:
      type: object
      required: [ready]
      properties:
        ready: {const: true}

    Workers:
      type: object
      required: [workers]
      properties:
        workers:
          type: array
          items:
            type: object
            required: [index, load_percent, busy_us, sessions, cpus]
            properties:
              index: {$ref: '#/components/schemas/Count'}
              load_percent: {$ref: '#/components/schemas/Count', description: 'How much of the last 6 s it had work. Polling does not count.'}
              busy_us: {$ref: '#/components/schemas/Count', description: 'How long it has had work since the node started.'}
              sessions: {$ref: '#/components/schemas/Count'}
              cpus: {type: string, description: 'The CPUs that it may run on, such as `2-5,8`.'}
    Node:
      type: object
      required: [id, version, reachable, rdma, nvme, nvme_tcp, nbd, name, zone, address, state, health, protocol, volumes]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        name: {type: [string, 'null']}
        zone: {type: [string, 'null']}
        address: {type: [string, 'null'], description: '`null` for the node on the local socket, until it joins.'}
        state: {type: string, x-extensible-enum: [active, cordoned, draining, retired]}
        health: {type: string, x-extensible-enum: [ok, unreachable, catalog_mismatch, incompatible]}
        protocol: {$ref: '#/components/schemas/Count', description: 'The version of the node protocol in use, or 0.'}
        volumes: {$ref: '#/components/schemas/Count', description: 'The number of volumes, including snapshots and deleted volumes.'}
        version: {type: string}
        reachable: {type: boolean}
        rdma:
          type: array
          items: {$ref: '#/components/schemas/RdmaPath'}
        nvme:
          type: array
          description: The listeners for NVMe over RDMA.
          items: {$ref: '#/components/schemas/NvmeListener'}
        nvme_tcp:
          type: array
          items: {$ref: '#/components/schemas/NvmeListener'}
        nbd:
          type: array
          items: {$ref: '#/components/schemas/NbdListener'}

    NodeRequest:
      type: object
      additionalProperties: false
      required: [id, pin, address, name]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        pin: {$ref: '#/components/schemas/Pin'}
        address: {type: string, examples: ['192.0.2.1:7421']}
        name: {$ref: '#/components/schemas/Name'}
        zone: {$ref: '#/components/schemas/Name'}

    NodePatch:
      type: object
      additionalProperties: false
      properties:
        name: {$ref: '#/components/schemas/Name'}
        zone: {oneOf: [{$ref: '#/components/schemas/Name'}, {type: 'null'}]}
        state: {type: string, enum: [active, cordoned, draining]}

    Pin: {type: string, description: 'The SHA-256 of a public key, in base64.'}

    JoinOffer:
      type: object
      required: [epoch, pin]
      properties:
        epoch: {$ref: '#/components/schemas/Id'}
        pin: {$ref: '#/components/schemas/Pin'}

    NbdListener:
      type: object
      description: A listener has either `host` and `port`, or the `path` of a Unix socket.
      required: [tls]
      properties:
        host: {type: string}
        port: {type: integer}
        path: {type: string}
        tls: {type: string, x-extensible-enum: [optional, required]}

    NvmeListener:
      type: object
      required: [address, port, up, max_io_bytes, max_commands]
      properties:
        address: {type: string, examples: ['192.0.2.1']}
        port: {type: integer}
        up: {type: boolean}
        max_io_bytes: {$ref: '#/components/schemas/Count', description: 'The largest transfer of one command.'}
        max_commands: {$ref: '#/components/schemas/Count', description: 'The most commands that one controller can be allowed to have in flight.'}
        tls: {type: string, x-extensible-enum: [optional, required], description: Only over TCP.}

    RdmaPath:
      type: object
      required: [address, port, keys, up]
      properties:
        address: {type: string, examples: ['ip:192.0.2.1']}
        port: {type: integer}
        keys: {type: string, description: The key mode of the listener.}
        up: {type: boolean, description: 'Whether the node listens on this address, on a port that is up.'}
        needs_fused_reads:
          type: boolean
          description: |
            Present if the card cannot invalidate a host's keys, and so serves only sessions with
            fused reads. Attachments get such a path only if the node has no better one.

    Pool:
      type: object
      description: A pool, as its node last reported it.
      required: [name, node_id, cache, block_bytes, total_bytes, free_bytes, capacity, reserved_percent,
        full, refused_tenants, reflinks, max_volume_bytes, thin_bytes, thick_bytes, overcommit_ratio, health,
        trouble, type, zone]
      properties:
        type: {type: string, x-extensible-enum: [disk, files, rbd]}
        zone: {type: [string, 'null']}
        health: {type: string, x-extensible-enum: [ok, stalled, failed, missing, unknown]}
        trouble: {type: [string, 'null'], description: The reason why the pool is missing.}
        name: {type: string}
        node_id: {$ref: '#/components/schemas/Id'}
        cache: {type: string, examples: [writethrough]}
        block_bytes: {$ref: '#/components/schemas/Count'}
        total_bytes: {$ref: '#/components/schemas/Count'}
        free_bytes: {$ref: '#/components/schemas/Count'}
        capacity: {$ref: '#/components/schemas/Capacity'}
        reserved_percent: {$ref: '#/components/schemas/Count', description: 'The part of the capacity that QoS has reserved, rounded up.'}
        full: {type: boolean}
        refused_tenants: {$ref: '#/components/schemas/Count', description: 'How many tenants may take no more of the pool, so that the others can.'}
        reflinks: {type: boolean, description: 'Whether a snapshot or a clone can share its source''s data, and so can be made of a volume in use.'}
        max_volume_bytes: {$ref: '#/components/schemas/Count'}
        thin_bytes: {$ref: '#/components/schemas/Count', description: 'The total size of the pool''s thin volumes and snapshots.'}
        thick_bytes: {$ref: '#/components/schemas/Count'}
        overcommit_ratio: {$ref: '#/components/schemas/OvercommitRatio'}

    OvercommitRatio:
      type: [number, 'null']
      description: The total size of the pool's thin volumes and snapshots may be up to this many times the space that its thick volumes leave. `null` is unlimited.
      minimum: 1
      maximum: 1000

    Room:
      type: object
      description: |
        The space that a tenant has for new volumes in one pool: the room in the pool, or what is
        left of the tenant's quota if that is less. The room in the pool is rounded down by up to an
        eighth, so that tenants cannot watch each other through it.
      required: [pool, reflinks, thin_bytes, thick_bytes, min_volume_bytes, max_volume_bytes]
      properties:
        pool: {type: string}
        reflinks: {type: boolean, description: 'Whether a snapshot or a clone can share its source''s data, and so can be made of a volume in use.'}
        thin_bytes: {$ref: '#/components/schemas/Count'}
        thick_bytes: {$ref: '#/components/schemas/Count'}
        min_volume_bytes: {$ref: '#/components/schemas/Count'}
        max_volume_bytes: {$ref: '#/components/schemas/Count'}

    Capacity:
      type: object
      description: The operations and bytes that a pool can serve per second.
      properties:
        iops: {$ref: '#/components/schemas/Count'}
        bytes_per_second: {$ref: '#/components/schemas/Count'}
        read_iops: {$ref: '#/components/schemas/Count'}
        read_bytes_per_second: {$ref: '#/components/schemas/Count'}
        write_iops: {$ref: '#/components/schemas/Count'}
        write_bytes_per_second: {$ref: '#/components/schemas/Count'}

    CapacityRequest:
      type: [object, 'null']
      additionalProperties: false
      properties:
        iops: {$ref: '#/components/schemas/OptionalCount'}
        bytes_per_second: {$ref: '#/components/schemas/OptionalCount'}
        read_iops: {$ref: '#/components/schemas/OptionalCount'}
        read_bytes_per_second: {$ref: '#/components/schemas/OptionalCount'}
        write_iops: {$ref: '#/components/schemas/OptionalCount'}
        write_bytes_per_second: {$ref: '#/components/schemas/OptionalCount'}

    PoolPatch:
      type: object
      additionalProperties: false
      properties:
        capacity: {$ref: '#/components/schemas/CapacityRequest'}
        overcommit_ratio: {$ref: '#/components/schemas/OvercommitRatio'}

    AbandonmentRequest:
      type: object
      additionalProperties: false
      properties:
        force: {type: boolean, default: false, description: Needed if the pool holds volumes or snapshots.}

    Abandonment:
      type: object
      required: [lost_volumes, lost_snapshots]
      properties:
        lost_volumes: {$ref: '#/components/schemas/Count'}
        lost_snapshots: {$ref: '#/components/schemas/Count'}

    MeasurementRequest:
      type: object
      additionalProperties: false
      properties:
        force: {type: boolean, default: false, description: Measures even if volumes are attached.}

    Measurement:
      type: object
      required: [capacity]
      properties:
        capacity: {$ref: '#/components/schemas/Capacity'}

    Meter:
      type: object
      properties:
        limit: {$ref: '#/components/schemas/Count'}
        burst: {$ref: '#/components/schemas/Count'}
        burst_seconds: {$ref: '#/components/schemas/Count'}
        reservation: {$ref: '#/components/schemas/Count'}
        limit_per_gib: {$ref: '#/components/schemas/Count'}
        burst_per_gib: {$ref: '#/components/schemas/Count'}
        reservation_per_gib: {$ref: '#/components/schemas/Count'}
        max: {$ref: '#/components/schemas/Count'}

    MeterRequest:
      type: [object, 'null']
      additionalProperties: false
      properties:
        limit: {$ref: '#/components/schemas/OptionalCount', description: 'The steady rate.'}
        burst: {$ref: '#/components/schemas/OptionalCount', description: 'A higher rate, for as long as credits last.'}
        burst_seconds: {$ref: '#/components/schemas/OptionalCount', description: 'How many seconds a full burst lasts. The default is 1.'}
        reservation: {$ref: '#/components/schemas/OptionalCount', description: 'A guaranteed rate. Only for `iops` and `bytes_per_second`.'}
        limit_per_gib: {$ref: '#/components/schemas/OptionalCount', description: 'The limit for each GiB of the volume, or of the tenant''s capacity quota. `limit` is then the minimum.'}
        burst_per_gib: {$ref: '#/components/schemas/OptionalCount', description: 'The burst rate for each GiB. `burst` is then the minimum.'}
        reservation_per_gib: {$ref: '#/components/schemas/OptionalCount', description: 'The reservation for each GiB. `reservation` is then the minimum.'}
        max: {$ref: '#/components/schemas/OptionalCount', description: 'The upper bound on a rate that is computed per GiB.'}

    Qos:
      type: object
      description: QoS settings. Those that are not set are absent. docs/qos.md explains them.
      properties:
        weight: {$ref: '#/components/schemas/Count'}
        iops: {$ref: '#/components/schemas/Meter'}
        bytes_per_second: {$ref: '#/components/schemas/Meter'}
        read_iops: {$ref: '#/components/schemas/Meter'}
        read_bytes_per_second: {$ref: '#/components/schemas/Meter'}
        write_iops: {$ref: '#/components/schemas/Meter'}
        write_bytes_per_second: {$ref: '#/components/schemas/Meter'}

    QosRequest:
      type: [object, 'null']
      additionalProperties: false
      properties:
        weight: {type: [integer, 'null'], minimum: 1, maximum: 10000}
        iops: {$ref: '#/components/schemas/MeterRequest'}
        bytes_per_second: {$ref: '#/components/schemas/MeterRequest'}
        read_iops: {$ref: '#/components/schemas/MeterRequest'}
        read_bytes_per_second: {$ref: '#/components/schemas/MeterRequest'}
        write_iops: {$ref: '#/components/schemas/MeterRequest'}
        write_bytes_per_second: {$ref: '#/components/schemas/MeterRequest'}

    PolicyChoice:
      type: [string, 'null']
      description: The name of a QoS policy. A request may give the policy's ID instead.

    Warnings:
      type: array
      description: Present only in the reply to a change, and only if there are warnings.
      items:
        type: object
        required: [code, detail]
        properties:
          code: {type: string, x-extensible-enum: [shared_session, volume_reservations, node_unreachable, nvme_wait]}
          detail: {type: string}

    PolicyRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: '#/components/schemas/Name'}
        qos: {$ref: '#/components/schemas/QosRequest'}

    PolicyPatch:
      type: object
      additionalProperties: false
      properties:
        name: {$ref: '#/components/schemas/Name'}
        qos: {$ref: '#/components/schemas/QosRequest'}

    Policy:
      type: object
      required: [id, name, qos, created_at]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        name: {$ref: '#/components/schemas/Name'}
        qos: {$ref: '#/components/schemas/Qos'}
        created_at: {$ref: '#/components/schemas/Time'}
        warnings: {$ref: '#/components/schemas/Warnings'}

    Quota:
      type: object
      properties:
        capacity_bytes: {$ref: '#/components/schemas/Limit'}
        volumes: {$ref: '#/components/schemas/Limit'}
        snapshots: {$ref: '#/components/schemas/Limit'}
        sessions: {$ref: '#/components/schemas/Limit'}
        queue_pairs: {$ref: '#/components/schemas/Limit'}
        memory_regions: {$ref: '#/components/schemas/Limit'}
        pinned_bytes: {$ref: '#/components/schemas/Limit'}

    QuotaRequest:
      type: object
      additionalProperties: false
      properties:
        capacity_bytes: {$ref: '#/components/schemas/Limit'}
        volumes: {$ref: '#/components/schemas/Limit'}
        snapshots: {$ref: '#/components/schemas/Limit'}
        sessions: {$ref: '#/components/schemas/Limit'}
        queue_pairs: {$ref: '#/components/schemas/Limit'}
        memory_regions: {$ref: '#/components/schemas/Limit'}
        pinned_bytes: {$ref: '#/components/schemas/Limit'}

    Usage:
      type: object
      description: The fields that come from the node are `null` while the node does not answer.
      required: [capacity_bytes, volumes, snapshots, sessions, queue_pairs, memory_regions, pinned_bytes,
        granted, last_refusal, io]
      properties:
        capacity_bytes: {$ref: '#/components/schemas/Count'}
        volumes: {$ref: '#/components/schemas/Count'}
        snapshots: {$ref: '#/components/schemas/Count'}
        sessions: {$ref: '#/components/schemas/OptionalCount'}
        queue_pairs: {$ref: '#/components/schemas/OptionalCount'}
        memory_regions: {$ref: '#/components/schemas/OptionalCount'}
        pinned_bytes: {$ref: '#/components/schemas/OptionalCount'}
        granted: {$ref: '#/components/schemas/Granted'}
        last_refusal: {$ref: '#/components/schemas/Refusal'}
        io: {$ref: '#/components/schemas/Io'}

    Granted:
      type: [object, 'null']
      description: The resources that count against the quotas, including those that are held for reconnects.
      required: [sessions, queue_pairs, memory_regions, pinned_bytes]
      properties:
        sessions: {$ref: '#/components/schemas/Count'}
        queue_pairs: {$ref: '#/components/schemas/Count'}
        memory_regions: {$ref: '#/components/schemas/Count'}
        pinned_bytes: {$ref: '#/components/schemas/Count'}

    Refusal:
      type: [object, 'null']
      description: The last connection that the node has refused because of a quota, since the node started.
      required: [quota, needed, left, session_id, at]
      properties:
        quota: {type: string}
        needed: {$ref: '#/components/schemas/Count'}
        left: {$ref: '#/components/schemas/Count'}
        session_id: {$ref: '#/components/schemas/Id'}
        at: {$ref: '#/components/schemas/Time'}

    VolumeUsage:
      type: object
      required: [io]
      properties:
        io: {$ref: '#/components/schemas/Io'}

    Io:
      type: [object, 'null']
      required: [read, write, burst_balance]
      properties:
        read: {$ref: '#/components/schemas/IoFigures'}
        write: {$ref: '#/components/schemas/IoFigures'}
        burst_balance: {$ref: '#/components/schemas/Capacity', description: 'The operations or bytes left for each burst.'}

    IoFigures:
      type: object
      description: All fields except `total` cover the last 4 to 7 s.
      required: [iops, bytes_per_second, mean_throttled_us, latency_us, total]
      properties:
        iops: {$ref: '#/components/schemas/Count'}
        bytes_per_second: {$ref: '#/components/schemas/Count'}
        mean_throttled_us: {$ref: '#/components/schemas/Count'}
        latency_us: {$ref: '#/components/schemas/Latencies'}
        total: {$ref: '#/components/schemas/IoTotals'}

    Latencies:
      type: object
      description: Percentiles of an IO's time in the node, including its wait for QoS. They are `null` if there was no IO.
      required: [p50, p90, p99, p999]
      properties:
        p50: {$ref: '#/components/schemas/OptionalCount'}
        p90: {$ref: '#/components/schemas/OptionalCount'}
        p99: {$ref: '#/components/schemas/OptionalCount'}
        p999: {$ref: '#/components/schemas/OptionalCount'}

    IoTotals:
      type: object
      description: Totals since the node started. A volume's totals also restart when its last attachment ends.
      required: [operations, bytes, throttled_operations, throttled_us]
      properties:
        operations: {$ref: '#/components/schemas/Count'}
        bytes: {$ref: '#/components/schemas/Count'}
        throttled_operations: {$ref: '#/components/schemas/Count'}
        throttled_us: {$ref: '#/components/schemas/Count'}

    Activity:
      type: object
      description: The IO of one volume, or of a whole tenant if `volume_id` is `null`.
      required: [tenant_id, tenant, volume_id, volume, io]
      properties:
        tenant_id: {$ref: '#/components/schemas/Id'}
        tenant: {$ref: '#/components/schemas/Name'}
        volume_id: {$ref: '#/components/schemas/OptionalId'}
        volume: {type: [string, 'null']}
        io: {$ref: '#/components/schemas/Io'}

    Metering:
      type: object
      description: The counters only grow.
      required: [tenant_id, tenant, deleted_at, at, volume_byte_hours, snapshot_byte_hours,
        read_operations, read_bytes, write_operations, write_bytes]
      properties:
        tenant_id: {$ref: '#/components/schemas/Id'}
        tenant: {$ref: '#/components/schemas/Name'}
        deleted_at: {$ref: '#/components/schemas/OptionalTime'}
        at: {$ref: '#/components/schemas/Time'}
        volume_byte_hours: {type: number}
        snapshot_byte_hours: {type: number}
        read_operations: {$ref: '#/components/schemas/Count'}
        read_bytes: {$ref: '#/components/schemas/Count'}
        write_operations: {$ref: '#/components/schemas/Count'}
        write_bytes: {$ref: '#/components/schemas/Count'}

    Event:
      type: object
      description: docs/access.md explains the fields.
      required: [at, request_id, token_id, role, address, action, tenant_id, host_id, volume_id,
        object_id, outcome, status, code, body]
      properties:
        at: {$ref: '#/components/schemas/Time'}
        request_id: {$ref: '#/components/schemas/OptionalId'}
        token_id: {$ref: '#/components/schemas/OptionalId'}
        role: {type: [string, 'null'], x-extensible-enum: [operator, monitor, join, admin, reader, host, server, null]}
        address: {type: [string, 'null']}
        action: {type: string, examples: ['POST /v1/tenants/{tenant}/volumes', purge, trim]}
        tenant_id: {$ref: '#/components/schemas/OptionalId'}
        host_id: {$ref: '#/components/schemas/OptionalId'}
        volume_id: {$ref: '#/components/schemas/OptionalId'}
        object_id: {$ref: '#/components/schemas/OptionalId'}
        outcome: {type: string, x-extensible-enum: [done, refused, failed, unfinished]}
        status: {type: [integer, 'null']}
        code: {type: [string, 'null']}
        body: {type: [object, 'null'], patternProperties: {'.*': {}}, description: 'The body of a request that was accepted; for the action trim, which events have been removed.'}

    CheckRequest:
      type: object
      additionalProperties: false
      properties:
        repair: {type: boolean, default: false}

    Check:
      type: object
      required: [findings, more, skipped_nodes]
      properties:
        skipped_nodes: {type: array, items: {$ref: '#/components/schemas/Id'}, description: The nodes that were not checked because they do not answer.}
        findings: {type: array, maxItems: 2000, items: {$ref: '#/components/schemas/Finding'}}
        more: {type: boolean, description: Whether there may be more findings than are listed.}

    Finding:
      type: object
      required: [kind, id, pool, detail, repairable, repaired, node_id]
      properties:
        node_id: {$ref: '#/components/schemas/Id'}
        kind:
          type: string
          x-extensible-enum: [pool_down, missing_data, short_data, long_data, damaged_data, misplaced_data, orphan,
            unfinished_copy, stray_attachment, stray_session, stray_move, stray_record, lost_attachment, lost_record, wrong_usage]
        id: {$ref: '#/components/schemas/Id'}
        pool: {type: [string, 'null']}
        detail: {type: string}
        repairable: {type: boolean}
        repaired: {type: boolean}

    Health:
      type: string
      description: The health of a volume or a snapshot. docs/volumes.md explains the values.
      x-extensible-enum: [ok, pool_full, stalled, pool_failed, pool_missing, failed, damaged, unknown, lost]

    AdoptionRequest:
      type: object
      additionalProperties: false
      properties:
        keep_tokens: {type: boolean, default: false, description: Leaves the tokens of the backup valid.}
        drop_missing: {type: boolean, default: false, description: Removes from the catalog the volumes whose data a restored node lacks.}

    Adoption:
      type: object
      required: [adopted, added, removed, resent, revoked_tokens, pending_nodes]
      properties:
        pending_nodes: {$ref: '#/components/schemas/Count', description: 'The number of nodes that do not answer, and so have yet to be adopted.'}
        adopted: {type: boolean, description: False if the catalog was already up to date.}
        added: {$ref: '#/components/schemas/Count', description: 'The number of volumes, snapshots and attachments that were added to the catalog.'}
        removed: {$ref: '#/components/schemas/Count', description: 'The number of volumes, snapshots and attachments that were removed from the catalog.'}
        resent: {$ref: '#/components/schemas/Count', description: 'The number of changes that still have to be sent to the node.'}
        revoked_tokens: {$ref: '#/components/schemas/Count'}

    RequestRate:
      type: [integer, 'null']
      description: 'With `null`, the server''s `--request-rate` applies.'
      minimum: 1
      maximum: 1000000

    KeepDeleted:
      type: [integer, 'null']
      description: 'With `null`, the server''s `--keep-deleted` applies.'
      minimum: 0
      maximum: 315360000

    TenantRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: '#/components/schemas/Name'}
        quota: {oneOf: [{$ref: '#/components/schemas/QuotaRequest'}, {type: 'null'}]}
        qos: {$ref: '#/components/schemas/QosRequest'}
        qos_policy: {$ref: '#/components/schemas/PolicyChoice'}
        labels: {$ref: '#/components/schemas/LabelsRequest'}
        requests_per_second: {$ref: '#/components/schemas/RequestRate'}
        keep_deleted_seconds: {$ref: '#/components/schemas/KeepDeleted'}

    TenantPatch:
      type: object
      additionalProperties: false
      properties:
        name: {$ref: '#/components/schemas/Name'}
        quota: {oneOf: [{$ref: '#/components/schemas/QuotaRequest'}, {type: 'null'}]}
        qos: {$ref: '#/components/schemas/QosRequest'}
        qos_policy: {$ref: '#/components/schemas/PolicyChoice'}
        labels: {$ref: '#/components/schemas/LabelsRequest'}
        requests_per_second: {$ref: '#/components/schemas/RequestRate'}
        keep_deleted_seconds: {$ref: '#/components/schemas/KeepDeleted'}
        suspended: {type: boolean}

    Tenant:
      type: object
      required: [id, name, quota, created_at, qos, qos_policy, effective_qos, state, labels,
        requests_per_second, keep_deleted_seconds]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        name: {$ref: '#/components/schemas/Name'}
        quota: {$ref: '#/components/schemas/Quota'}
        created_at: {$ref: '#/components/schemas/Time'}
        qos: {$ref: '#/components/schemas/Qos'}
        qos_policy: {$ref: '#/components/schemas/PolicyChoice'}
        effective_qos: {$ref: '#/components/schemas/Qos'}
        warnings: {$ref: '#/components/schemas/Warnings'}
        state: {type: string, x-extensible-enum: [active, suspended, deleting]}
        labels: {$ref: '#/components/schemas/Labels'}
        requests_per_second: {$ref: '#/components/schemas/RequestRate'}
        keep_deleted_seconds: {$ref: '#/components/schemas/KeepDeleted'}

    TenantDefaultsPatch:
      type: object
      additionalProperties: false
      properties:
        quota: {oneOf: [{$ref: '#/components/schemas/QuotaRequest'}, {type: 'null'}]}
        qos: {$ref: '#/components/schemas/QosRequest'}
        qos_policy: {$ref: '#/components/schemas/PolicyChoice'}

    TenantDefaults:
      type: object
      required: [quota, qos, qos_policy, effective_qos]
      properties:
        quota: {$ref: '#/components/schemas/Quota'}
        qos: {$ref: '#/components/schemas/Qos'}
        qos_policy: {$ref: '#/components/schemas/PolicyChoice'}
        effective_qos: {$ref: '#/components/schemas/Qos'}

    TenantTokenRequest:
      type: object
      additionalProperties: false
      properties:
        role: {type: string, enum: [admin, reader], default: admin}
        expires_in_seconds: {$ref: '#/components/schemas/Lifetime'}

    HostTokenRequest:
      type: object
      additionalProperties: false
      properties:
        role: {type: string, enum: [host], default: host}
        expires_in_seconds: {$ref: '#/components/schemas/Lifetime'}

    OperatorTokenRequest:
      type: object
      additionalProperties: false
      required: [role]
      properties:
        role: {type: string, enum: [operator, monitor, join]}
        expires_in_seconds: {$ref: '#/components/schemas/Lifetime'}

    Token:
      type: object
      required: [id, role, created_at, expires_at]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        role: {type: string, x-extensible-enum: [operator, monitor, join, admin, reader, host]}
        created_at: {$ref: '#/components/schemas/Time'}
        expires_at: {$ref: '#/components/schemas/OptionalTime'}

    NewToken:
      type: object
      required: [id, role, created_at, token, expires_at]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        role: {type: string, x-extensible-enum: [operator, monitor, join, admin, reader, host]}
        created_at: {$ref: '#/components/schemas/Time'}
        token: {type: string, pattern: '^berth_[0-9a-f]{64}$'}
        expires_at: {$ref: '#/components/schemas/OptionalTime'}

    HostRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: '#/components/schemas/Name'}
        cpus: {$ref: '#/components/schemas/Cpus'}

    Cpus:
      type: [integer, 'null']
      description: The number of possible CPUs on the host. If it is set, an attach checks the RDMA quotas in advance.
      minimum: 1
      maximum: 1024

    HostPatch:
      type: object
      additionalProperties: false
      properties:
        cpus: {$ref: '#/components/schemas/Cpus'}

    Host:
      type: object
      required: [id, name, created_at, cpus, abilities]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        name: {$ref: '#/components/schemas/Name'}
        created_at: {$ref: '#/components/schemas/Time'}
        cpus: {$ref: '#/components/schemas/Cpus'}
        abilities:
          type: [object, 'null']
          description: As the host last reported them, or `null` if it never has.
          required: [protocols, nvme_authentication, nvme_tls, fused_reads, avoids_local_nvme_tcp]
          properties:
            protocols:
              type: array
              items: {type: string, x-extensible-enum: [rnbd, nvme-rdma, nvme-tcp, nbd]}
            nvme_authentication: {type: boolean}
            nvme_tls: {type: boolean}
            fused_reads: {type: boolean}
            avoids_local_nvme_tcp: {type: boolean}
        nvme_access:
          type: [object, 'null']
          description: Present only in a tenant's list of hosts. It is `null` if the host has to authenticate.
          required: [addresses]
          properties:
            addresses: {type: array, items: {type: string}}
            host_nqn: {type: string}

    AbilitiesRequest:
      type: object
      additionalProperties: false
      required: [protocols]
      properties:
        protocols:
          type: array
          description: |
            The protocols that the host can use now. One over RDMA needs an active RDMA port. Unknown
            names are ignored.
          items: {type: string}
          maxItems: 32
        nvme_authentication: {type: boolean, default: false, description: Whether its kernel has DH-HMAC-CHAP.}
        nvme_tls: {type: boolean, default: false, description: Whether it can use TLS for NVMe over TCP.}
        fused_reads: {type: boolean, default: false, description: Whether its RNBD sessions use fused reads.}
        avoids_local_nvme_tcp:
          type: boolean
          default: false
          description: Whether NVMe over TCP to a node on its own machine could crash its kernel.

    AllowanceRequest:
      type: object
      additionalProperties: false
      properties:
        nvme_access:
          type: [object, 'null']
          description: |
            Lets the host use the tenant's NVMe sessions without a secret. `null` withdraws this, and
            an absent field leaves it unchanged. It cannot change while the tenant has NVMe
            attachments on the host.
          additionalProperties: false
          required: [addresses]
          properties:
            addresses:
              type: array
              description: The IP addresses from which the host connects.
              items: {type: string}
              minItems: 1
              maxItems: 8
            host_nqn:
              type: string
              description: The host's own NQN. Without it, the node makes up a host NQN, which each attachment shows.
              pattern: '^nqn\.[A-Za-z0-9._:-]*$'
              maxLength: 223

    VolumeRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: '#/components/schemas/Name'}
        size_bytes: {$ref: '#/components/schemas/VolumeSize', description: 'Required without `source`.'}
        pool:
          type: string
          description: The default is the source's pool, or else the pool named `default`, or else the first pool by name.
        zone: {type: string}
        node: {type: string, description: A node's name or ID. Only the operator may set it.}
        qos: {$ref: '#/components/schemas/QosRequest'}
        qos_policy: {$ref: '#/components/schemas/PolicyChoice'}
        source: {$ref: '#/components/schemas/SourceRequest'}
        thick: {type: boolean, default: false}
        block_bytes:
          type: integer
          enum: [512, 4096]
          description: The logical block size, which never changes. The default is the pool's block size. A clone has its source's block size.
        labels: {$ref: '#/components/schemas/LabelsRequest'}

    VolumePatch:
      type: object
      additionalProperties: false
      properties:
        qos: {$ref: '#/components/schemas/QosRequest'}
        qos_policy: {$ref: '#/components/schemas/PolicyChoice'}
        name: {$ref: '#/components/schemas/Name'}
        size_bytes: {$ref: '#/components/schemas/VolumeSize'}
        labels: {$ref: '#/components/schemas/LabelsRequest'}

    Volume:
      type: object
      required: [id, name, tenant_id, size_bytes, pool, state, created_at, qos, qos_policy,
        effective_qos, thick, block_bytes, source, labels, progress_percent, last_failure, health, attachments,
        node_id, zone]
      properties:
        node_id: {$ref: '#/components/schemas/Id'}
        zone: {type: [string, 'null']}
        id: {$ref: '#/components/schemas/Id'}
        name: {$ref: '#/components/schemas/Name'}
        tenant_id: {$ref: '#/components/schemas/Id'}
        size_bytes: {$ref: '#/components/schemas/Count'}
        pool: {type: string}
        state: {type: string, x-extensible-enum: [creating, available, growing, rolling_back, moving, lost, deleting]}
        created_at: {$ref: '#/components/schemas/Time'}
        qos: {$ref: '#/components/schemas/Qos'}
        qos_policy: {$ref: '#/components/schemas/PolicyChoice'}
        effective_qos: {$ref: '#/components/schemas/Qos'}
        warnings: {$ref: '#/components/schemas/Warnings'}
        thick: {type: boolean}
        block_bytes: {$ref: '#/components/schemas/Count'}
        source: {$ref: '#/components/schemas/Source'}
        labels: {$ref: '#/components/schemas/Labels'}
        progress_percent: {$ref: '#/components/schemas/Progress'}
        last_failure: {type: [string, 'null'], description: 'The error code of the last growth or rollback that failed, or one of `move_failed`, `move_cancelled` or `volume_lost`.'}
        health: {$ref: '#/components/schemas/Health'}
        attachments: {type: array, items: {$ref: '#/components/schemas/Holder'}}

    SourceRequest:
      type: [object, 'null']
      description: Give either `snapshot` or `volume`, by name or ID.
      additionalProperties: false
      properties:
        snapshot: {type: string}
        volume: {type: string}

    Source:
      type: [object, 'null']
      description: Has either `snapshot` or `volume`. The source may have been deleted since.
      properties:
        snapshot: {$ref: '#/components/schemas/Id'}
        volume: {$ref: '#/components/schemas/Id'}

    Holder:
      type: object
      description: A summary of an attachment.
      required: [id, host, name, mode, state]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        host: {type: [string, 'null']}
        name: {type: [string, 'null']}
        mode: {type: string, x-extensible-enum: [ro, rw, migration]}
        state: {type: string, x-extensible-enum: [attaching, attached, detaching]}

    RollbackRequest:
      type: object
      additionalProperties: false
      required: [snapshot]
      properties:
        snapshot: {type: string, description: A name or an ID.}

    MoveRequest:
      type: object
      description: An absent field keeps its current value if possible. With no field at all, a snapshot moves to its volume's pool and node.
      additionalProperties: false
      properties:
        pool: {type: string}
        zone: {type: string}
        node: {type: string, description: A node's name or ID. Only the operator may set it.}

    RestoreRequest:
      type: object
      additionalProperties: false
      properties:
        name: {$ref: '#/components/schemas/Name', description: 'By default, the name that the volume had.'}

    DeletedVolume:
      type: object
      required: [id, name, tenant_id, size_bytes, pool, labels, deleted_at, purge_at, health]
      properties:
        health: {$ref: '#/components/schemas/Health'}
        id: {$ref: '#/components/schemas/Id'}
        name: {$ref: '#/components/schemas/Name'}
        tenant_id: {$ref: '#/components/schemas/Id'}
        size_bytes: {$ref: '#/components/schemas/Count'}
        pool: {type: string}
        labels: {$ref: '#/components/schemas/Labels'}
        deleted_at: {$ref: '#/components/schemas/Time'}
        purge_at: {$ref: '#/components/schemas/OptionalTime', description: '`null` if the volume is kept until someone purges it.'}

    SnapshotRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: '#/components/schemas/Name'}
        labels: {$ref: '#/components/schemas/LabelsRequest'}

    SnapshotPatch:
      type: object
      additionalProperties: false
      properties:
        name: {$ref: '#/components/schemas/Name'}
        labels: {$ref: '#/components/schemas/LabelsRequest'}

    Snapshot:
      type: object
      required: [id, name, tenant_id, volume_id, size_bytes, pool, state, progress_percent, labels,
        created_at, node_id, zone, last_failure, block_bytes, health]
      properties:
        block_bytes: {$ref: '#/components/schemas/Count'}
        node_id: {$ref: '#/components/schemas/Id'}
        zone: {type: [string, 'null']}
        last_failure: {type: [string, 'null'], description: The failure of the snapshot's last move.}
        id: {$ref: '#/components/schemas/Id'}
        name: {$ref: '#/components/schemas/Name'}
        tenant_id: {$ref: '#/components/schemas/Id'}
        volume_id: {$ref: '#/components/schemas/Id', description: 'The volume may have been deleted since.'}
        size_bytes: {$ref: '#/components/schemas/Count'}
        pool: {type: string}
        state: {type: string, x-extensible-enum: [creating, available, moving, lost, deleting]}
        health: {$ref: '#/components/schemas/Health'}
        progress_percent: {$ref: '#/components/schemas/Progress'}
        labels: {$ref: '#/components/schemas/Labels'}
        created_at: {$ref: '#/components/schemas/Time'}

    AttachmentRequest:
      type: object
      additionalProperties: false
      properties:
        host: {type: string, description: 'A name or an ID. Required, except for NBD.'}
        name:
          $ref: '#/components/schemas/Name'
          description: |
            Only for an attachment without `host`. The name identifies the attachment within its
            volume, so that the request can be repeated. The default is the `mode`.
        protocol:
          type: string
          description: |
            `auto` takes the best protocol that both the volume's node and the host can use, by the
            host's `abilities`. The reply has the protocol that was chosen. If the volume is attached
            to the host already, `auto` matches whichever protocol that attachment has.
          enum: [rnbd, nvme-rdma, nvme-tcp, nbd, auto]
          default: rnbd
        mode:
          type: string
          description: |
            `ro` is always possible. `rw` needs a volume without a writer, and `migration` needs a
            volume with fewer than two writers.
          enum: [ro, rw, migration]
          default: rw
        dedicated:
          type: boolean
          description: |
            Gives the attachment a session of its own. The default is `true` only if the volume has
            its own QoS limit or reservation. An NBD attachment always has its own session.
        fused_reads:
          type: boolean
          default: false
          description: |
            Asks for a `map_device` line that starts its session with fused reads. Use it only for
            RNBD on Linux 6.12 or later, because an earlier kernel hangs. The setting is not stored,
            and has no effect once the credential is spent, or if `auto` chooses another protocol.

    Attachment:
      type: object
      description: An attachment has either `host` or `name`.
      required: [id, tenant_id, volume_id, protocol, mode, dedicated, state, created_at]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        tenant_id: {$ref: '#/components/schemas/Id'}
        volume_id: {$ref: '#/components/schemas/Id'}
        host: {$ref: '#/components/schemas/Name'}
        name: {$ref: '#/components/schemas/Name'}
        protocol: {type: string, x-extensible-enum: [rnbd, nvme-rdma, nvme-tcp, nbd]}
        mode: {type: string, x-extensible-enum: [ro, rw, migration]}
        dedicated: {type: boolean}
        state: {type: string, x-extensible-enum: [attaching, attached, detaching]}
        session_id: {$ref: '#/components/schemas/Id', description: 'It changes when another node takes the volume over.'}
        node_id: {$ref: '#/components/schemas/Id'}
        created_at: {$ref: '#/components/schemas/Time'}
        size_bytes: {$ref: '#/components/schemas/Count', description: 'The volume''s size, so that the host can grow its device.'}
        host_id: {$ref: '#/components/schemas/Id'}
        health: {$ref: '#/components/schemas/Health'}
        credential: {$ref: '#/components/schemas/Credential'}
        rnbd: {$ref: '#/components/schemas/Rnbd'}
        fused_reads: {type: boolean, description: 'Present with `rnbd`. Whether its `map_device` line asks for fused reads.'}
        nvme: {$ref: '#/components/schemas/Nvme'}
        secret_generation:
          $ref: '#/components/schemas/Count'
          description: Only for NVMe, and also present in lists. When it changes, the session's secrets may have been rotated, so read them again.
        nbd: {$ref: '#/components/schemas/Nbd'}
        warnings: {$ref: '#/components/schemas/Warnings'}

    Credential:
      type: object
      required: [generation, spent, expires_at]
      properties:
        generation: {$ref: '#/components/schemas/Count'}
        spent:
          type: boolean
          description: Whether a client has used the credential. From then on, only that client can use it.
        expires_at:
          $ref: '#/components/schemas/Time'
          description: Matters only while `spent` is false.

    Rnbd:
      type: object
      required: [map_device, session_name, device_path]
      properties:
        map_device:
          type: string
          description: The line to write to /sys/class/rnbd-client/ctl/map_device.
        session_name:
          type: string
          description: The RNBD `sessname`. A secret until it is spent.
        device_path: {$ref: '#/components/schemas/Id'}
        needs_fused_reads:
          type: boolean
          description: Present if the node's cards serve only sessions with fused reads.

    Nvme:
      type: object
      description: |
        Keep all of these fields secret. If the host has `nvme_access`, then `host_secret` and
        `controller_secret` are absent. Over RDMA, so are `generation` and `spent`.
      required: [connect_args, paths, namespace_uuid, subsystem_nqn, host_nqn]
      properties:
        connect_args:
          type: array
          items: {type: string}
          description: The arguments of `nvme connect` for the first of `paths`.
        paths:
          type: array
          description: Connect all paths for multipath. Paths that are up come first.
          items:
            type: object
            required: [address, port, up, connect_args]
            properties:
              address: {type: string}
              port: {type: integer}
              up: {type: boolean}
              tls:
                type: string
                description: Only over TCP. `connect_args` asks for TLS only if it is `required`.
                x-extensible-enum: [optional, required]
              connect_args:
                type: array
                description: Each item is one argument. That for a TLS identity has spaces.
                items: {type: string}
        namespace_uuid: {type: string, description: It changes only if the attachment's session changes.}
        subsystem_nqn: {type: string}
        host_nqn: {type: string}
        host_id: {type: string, description: Absent if `host_nqn` is the host's own.}
        host_secret: {type: string, description: 'For DH-HMAC-CHAP, as `DHHC-1:00:…`.'}
        controller_secret: {type: string}
        tls_key:
          type: string
          description: Only over TCP. The pre-shared key for TLS, in the interchange format `NVMeTLSkey-1:01:…:`.
        tls_identity:
          type: string
          description: Only over TCP. The identity of `tls_psk`, as `NVMe1R01 HOSTNQN SUBNQN DIGEST`.
        tls_psk:
          type: string
          description: Only over TCP. The key that is derived from `tls_key`, in hex, for the kernel's keyring.
        generation: {$ref: '#/components/schemas/Count'}
        spent: {type: boolean, description: 'Whether a host has authenticated with these secrets, which revokes the earlier ones.'}

    Nbd:
      type: object
      description: The export name and the key are secrets until the attachment is detached.
      required: [uri, uris, export_name, tls]
      properties:
        uri: {type: string, description: The NBD URI for the node's first listener.}
        uris: {type: array, items: {type: string}, description: One URI for each listener.}
        export_name: {type: string}
        tls:
          type: object
          required: [required, username, key, qemu_object, qemu_image_opts]
          properties:
            required: {type: boolean, description: Whether `uri` needs TLS.}
            username: {type: string, description: The identity that goes with the key.}
            key: {type: string, description: 'The pre-shared key, in hex.'}
            qemu_object:
              type: string
              description: For `--object`. Append `,dir=DIR`, where DIR/keys.psk holds USERNAME:KEY.
            qemu_image_opts:
              type: string
              description: |
                For `--image-opts` or `-drive`. It names the first listener that requires TLS, if
                there is one. With it, qemu waits up to 10 minutes for a node that restarts.

    Session:
      type: object
      required: [id, tenant_id, node_id, protocol, dedicated, state, created_at]
      properties:
        protocol: {type: string, x-extensible-enum: [rnbd, nvme-rdma, nvme-tcp, nbd]}
        id: {$ref: '#/components/schemas/Id'}
        tenant_id: {$ref: '#/components/schemas/Id'}
        host: {$ref: '#/components/schemas/Name'}
        node_id: {$ref: '#/components/schemas/Id'}
        dedicated: {type: boolean}
        state: {type: string, x-extensible-enum: [starting, active, ending]}
        created_at: {$ref: '#/components/schemas/Time'}

    CredentialRequest:
      type: object
      additionalProperties: false
      properties:
        replaces:
          type: integer
          description: Issues the generation after this one, unless that has been done already.
          minimum: 1
        force:
          type: boolean
          description: |
            Needs `replaces`. For RNBD, it replaces the credential even while the session has
            connected paths. For NVMe, it revokes the old secrets at once, and cuts off any host
            that has used them.
          default: false

    SessionCredential:
      type: object
      description: |
        For RNBD, the reply has `generation`, `spent`, `expires_at` and `session_name`. For NVMe,
        its fields mean the same as in an attachment's `nvme`.
      properties:
        subsystem_nqn: {type: string}
        host_nqn: {type: string}
        host_id: {type: string, description: Absent if `host_nqn` is the host's own.}
        host_secret: {type: string, description: 'For DH-HMAC-CHAP, as `DHHC-1:00:…`.'}
        controller_secret: {type: string}
        tls_key: {type: string}
        tls_identity: {type: string}
        tls_psk: {type: string}
        generation: {$ref: '#/components/schemas/Count'}
        spent:
          type: boolean
          description: Whether a client has used the credential. From then on, only that client can use it.
        expires_at:
          $ref: '#/components/schemas/Time'
          description: Matters only while `spent` is false.
        session_name:
          type: string
          description: The RNBD `sessname`. A secret until it is spent.

    NodePage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Node'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    PoolPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Pool'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    TenantPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Tenant'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    TokenPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Token'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    PolicyPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Policy'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    HostPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Host'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    VolumePage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Volume'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    AttachmentPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Attachment'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    SessionPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Session'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    SnapshotPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Snapshot'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    DeletedVolumePage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/DeletedVolume'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    RoomPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Room'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    ActivityPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Activity'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    MeteringPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Metering'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}

    EventPage:
      type: object
      required: [items, next_page_token]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Event'}}
        next_page_token: {$ref: '#/components/schemas/PageToken'}
