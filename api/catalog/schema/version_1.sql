-- The catalog's tables, in SQL that both databases take. Times are Unix seconds. Every foreign key
-- and every list has an index, so that no request slows down as the catalog grows.
--
-- This version has been released. Change the tables in a later version's file.

-- One row. `generation` is the last that was handed out. `unchecked_at` is the generation since
-- which no node has verified the catalog; see freshness.h. `pin` identifies the key in
-- api/nodes/cluster_key.h.
CREATE TABLE catalog (
  epoch TEXT NOT NULL,
  generation BIGINT NOT NULL,
  restores BIGINT NOT NULL DEFAULT 0,
  unchecked_at BIGINT,
  outdated BOOLEAN NOT NULL DEFAULT FALSE,
  pin TEXT);

-- A node without an `address` is the one on the local socket. If a node answers but does not count
-- as `reachable`, `trouble` says why. Its listeners, its pools and the health of its volumes are as
-- it last reported them.
CREATE TABLE nodes (
  id TEXT PRIMARY KEY,
  name TEXT UNIQUE,
  zone TEXT,
  address TEXT,
  pin TEXT,
  state TEXT NOT NULL DEFAULT 'active',
  version TEXT NOT NULL DEFAULT '',
  protocol BIGINT NOT NULL DEFAULT 0,
  rdma TEXT NOT NULL DEFAULT '[]',
  nbd TEXT NOT NULL DEFAULT '[]',
  nvme TEXT NOT NULL DEFAULT '[]',
  reachable BOOLEAN NOT NULL DEFAULT FALSE,
  trouble TEXT,
  unchecked_at BIGINT,
  unadopted BOOLEAN NOT NULL DEFAULT FALSE);
CREATE INDEX joined_nodes ON nodes (address) WHERE address IS NOT NULL;
CREATE INDEX unadopted_nodes ON nodes (id) WHERE unadopted;
CREATE INDEX unchecked_nodes ON nodes (id) WHERE reachable AND unchecked_at IS NOT NULL;

CREATE TABLE ailing_volumes (
  id TEXT NOT NULL, node_id TEXT NOT NULL REFERENCES nodes, health TEXT NOT NULL,
  PRIMARY KEY (id, node_id));
CREATE INDEX ailing_volumes_by_node ON ailing_volumes (node_id);

-- `zone` repeats the node's, and `headroom` ranks the pool for new volumes; see
-- api/core/placement.h.
CREATE TABLE pools (
  node_id TEXT NOT NULL REFERENCES nodes,
  name TEXT NOT NULL,
  type TEXT NOT NULL,
  shared_id TEXT,
  cache TEXT NOT NULL,
  block_bytes BIGINT NOT NULL,
  total_bytes BIGINT NOT NULL,
  free_bytes BIGINT NOT NULL,
  max_volume_bytes BIGINT NOT NULL,
  is_full BOOLEAN NOT NULL,
  has_reflinks BOOLEAN NOT NULL,
  health TEXT NOT NULL,
  zone TEXT,
  headroom DOUBLE PRECISION NOT NULL DEFAULT 0,
  PRIMARY KEY (node_id, name));
CREATE INDEX pools_by_headroom ON pools (name, headroom);
CREATE INDEX pools_by_zone ON pools (name, zone, headroom);

-- The sizes of a pool's volumes; see api/core/space_accounting.h. Their sum can exceed a BIGINT.
CREATE TABLE pool_charges (
  node_id TEXT NOT NULL REFERENCES nodes,
  name TEXT NOT NULL,
  thin_bytes DOUBLE PRECISION NOT NULL,
  thick_bytes DOUBLE PRECISION NOT NULL,
  PRIMARY KEY (node_id, name));

-- The changes that a node has yet to confirm; see outbox.h.
CREATE TABLE changes (
  generation BIGINT PRIMARY KEY,
  node_id TEXT NOT NULL REFERENCES nodes,
  object_id TEXT NOT NULL,
  deleted BOOLEAN NOT NULL,
  leftover BIGINT NOT NULL DEFAULT 0,
  db_session BIGINT NOT NULL DEFAULT 0,
  UNIQUE (object_id, node_id));
CREATE INDEX changes_by_node ON changes (node_id, generation);
CREATE INDEX leftovers ON changes (node_id, object_id) WHERE leftover > 0;

-- The nodes that know of a tenant or a policy, and the generation of their newest message.
CREATE TABLE holders (
  object_id TEXT NOT NULL,
  node_id TEXT NOT NULL REFERENCES nodes,
  generation BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (object_id, node_id));
CREATE INDEX holders_by_node ON holders (node_id, object_id);

-- QoS settings and capacities are JSON, as the REST API spells them.
CREATE TABLE pool_capacities (
  id TEXT PRIMARY KEY,
  node_id TEXT NOT NULL REFERENCES nodes,
  name TEXT NOT NULL,
  capacity TEXT NOT NULL,
  overcommit_percent BIGINT,
  UNIQUE (node_id, name));

CREATE TABLE qos_policies (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  qos TEXT NOT NULL,
  created_at BIGINT NOT NULL);

-- Where a setting is NULL, the server's option applies. `unbalanced` means that the tenant's shares
-- have to be divided again.
CREATE TABLE tenants (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  quota_capacity_bytes BIGINT NOT NULL,
  quota_volumes BIGINT NOT NULL,
  quota_snapshots BIGINT NOT NULL,
  quota_sessions BIGINT NOT NULL,
  quota_queue_pairs BIGINT NOT NULL,
  quota_memory_regions BIGINT NOT NULL,
  quota_pinned_bytes BIGINT NOT NULL,
  used_capacity_bytes BIGINT NOT NULL DEFAULT 0 CHECK (used_capacity_bytes >= 0),
  used_volumes BIGINT NOT NULL DEFAULT 0 CHECK (used_volumes >= 0),
  used_snapshots BIGINT NOT NULL DEFAULT 0 CHECK (used_snapshots >= 0),
  qos TEXT NOT NULL,
  policy_id TEXT REFERENCES qos_policies,
  unbalanced BOOLEAN NOT NULL DEFAULT FALSE,
  state TEXT NOT NULL,
  labels TEXT NOT NULL,
  requests_per_second BIGINT,
  keep_deleted_seconds BIGINT,
  created_at BIGINT NOT NULL);
CREATE INDEX tenants_by_policy ON tenants (policy_id);
CREATE INDEX leaving_tenants ON tenants (id) WHERE state = 'deleting';
CREATE INDEX unbalanced_tenants ON tenants (id) WHERE unbalanced;

-- See shares.h. The three texts are JSON, and NULL while the tenant has no limits to divide.
CREATE TABLE shares (
  tenant_id TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
  node_id TEXT NOT NULL REFERENCES nodes,
  share TEXT,
  held TEXT,
  demand TEXT,
  asked_at_us BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (tenant_id, node_id));
CREATE INDEX shares_by_node ON shares (node_id);

-- A row outlives its tenant, who may have yet to be billed. The byte-hours count up to
-- `accrued_at_us`, and the bytes are what the tenant has had since then.
CREATE TABLE metering (
  tenant_id TEXT PRIMARY KEY,
  deleted_name TEXT,
  deleted_at BIGINT,
  volume_bytes BIGINT NOT NULL DEFAULT 0,
  snapshot_bytes BIGINT NOT NULL DEFAULT 0,
  volume_byte_hours DOUBLE PRECISION NOT NULL DEFAULT 0,
  snapshot_byte_hours DOUBLE PRECISION NOT NULL DEFAULT 0,
  accrued_at_us BIGINT NOT NULL DEFAULT 0);

-- A tenant's IO counters, as each node last reported them.
CREATE TABLE metered_io (
  tenant_id TEXT NOT NULL,
  node_id TEXT NOT NULL REFERENCES nodes,
  read_operations BIGINT NOT NULL,
  read_bytes BIGINT NOT NULL,
  write_operations BIGINT NOT NULL,
  write_bytes BIGINT NOT NULL,
  PRIMARY KEY (tenant_id, node_id));

-- The part of a pool's capacity that a tenant has reserved, out of QOS_WHOLE_POOL; see
-- api/core/qos_admission.h.
CREATE TABLE reservations (
  tenant_id TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
  node_id TEXT NOT NULL REFERENCES nodes,
  pool TEXT NOT NULL,
  part BIGINT NOT NULL,
  PRIMARY KEY (tenant_id, node_id, pool));
CREATE INDEX reservations_by_pool ON reservations (node_id, pool) WHERE part > 0;
CREATE INDEX reservations_by_tenant ON reservations (tenant_id) WHERE part > 0;

-- An operator's attach can create its host, which is not `registered` until the attach succeeds.
-- `nvme_access` is in the format of model/nvme_access.h.
CREATE TABLE hosts (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  registered BOOLEAN NOT NULL,
  cpus BIGINT,
  created_at BIGINT NOT NULL);

CREATE TABLE host_tenants (
  host_id TEXT NOT NULL REFERENCES hosts ON DELETE CASCADE,
  tenant_id TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
  nvme_access TEXT,
  PRIMARY KEY (host_id, tenant_id));
CREATE INDEX host_tenants_by_tenant ON host_tenants (tenant_id, host_id);

-- `owner_id` is the tenant's or the host's, or empty.
CREATE TABLE tokens (
  id TEXT PRIMARY KEY,
  hash TEXT NOT NULL UNIQUE,
  role TEXT NOT NULL,
  owner_id TEXT NOT NULL,
  tenant_id TEXT REFERENCES tenants ON DELETE CASCADE,
  host_id TEXT REFERENCES hosts ON DELETE CASCADE,
  is_from_file BOOLEAN NOT NULL,
  expires_at BIGINT,
  created_at BIGINT NOT NULL);
CREATE INDEX tokens_by_owner ON tokens (owner_id, id);
CREATE INDEX tokens_by_tenant ON tokens (tenant_id);
CREATE INDEX tokens_by_host ON tokens (host_id);

-- Volumes and snapshots; model/volume.h explains the columns. A failed create leaves a row without
-- a name, which is hidden and not charged, until its node has confirmed the tombstone. A deleted
-- volume that can be restored has only a `deleted_name`.
CREATE TABLE volumes (
  id TEXT PRIMARY KEY,
  kind TEXT NOT NULL,
  tenant_id TEXT NOT NULL REFERENCES tenants,
  name TEXT,
  node_id TEXT NOT NULL REFERENCES nodes,
  pool TEXT NOT NULL,
  size_bytes BIGINT NOT NULL,
  thick BOOLEAN NOT NULL,
  state TEXT NOT NULL,
  is_charged BOOLEAN NOT NULL DEFAULT TRUE,
  created_at BIGINT NOT NULL,
  qos TEXT NOT NULL,
  policy_id TEXT REFERENCES qos_policies,
  labels TEXT NOT NULL,
  source_id TEXT,
  fill_from TEXT REFERENCES volumes DEFERRABLE INITIALLY DEFERRED,
  percent BIGINT,
  revision BIGINT NOT NULL DEFAULT 0,
  block_bytes BIGINT,
  term BIGINT NOT NULL DEFAULT 0,
  last_failure TEXT,
  deleted_name TEXT,
  deleted_at BIGINT,
  purge_at BIGINT,
  UNIQUE (tenant_id, kind, name));
CREATE INDEX volumes_by_pool ON volumes (tenant_id, kind, node_id, pool);
CREATE INDEX volumes_by_node ON volumes (node_id, pool, tenant_id);
CREATE INDEX volumes_with_settings ON volumes (tenant_id, node_id, pool)
  WHERE qos <> '{}' OR policy_id IS NOT NULL;
CREATE INDEX volumes_by_policy ON volumes (policy_id) WHERE policy_id IS NOT NULL;
CREATE INDEX snapshots_by_volume ON volumes (source_id, name) WHERE kind = 'snapshot';
CREATE INDEX volumes_by_fill ON volumes (fill_from) WHERE fill_from IS NOT NULL;
CREATE INDEX copies ON volumes (tenant_id) WHERE percent IS NOT NULL;
CREATE INDEX failed_creates ON volumes (tenant_id) WHERE NOT is_charged;
CREATE INDEX deleted_volumes ON volumes (tenant_id, id) WHERE state = 'deleted';
CREATE INDEX volumes_by_purge ON volumes (purge_at) WHERE state = 'deleted';

-- What a growing volume goes back to if its node refuses.
CREATE TABLE growths (
  id TEXT PRIMARY KEY REFERENCES volumes ON DELETE CASCADE,
  name TEXT NOT NULL,
  size_bytes BIGINT NOT NULL,
  qos TEXT NOT NULL,
  policy_id TEXT REFERENCES qos_policies ON DELETE SET NULL,
  labels TEXT NOT NULL);

-- Moves that are under way; see api/core/move_steps.h.
CREATE TABLE moves (
  id TEXT PRIMARY KEY,
  volume_id TEXT NOT NULL UNIQUE REFERENCES volumes,
  from_node_id TEXT NOT NULL REFERENCES nodes,
  from_pool TEXT NOT NULL,
  to_node_id TEXT NOT NULL REFERENCES nodes,
  to_pool TEXT NOT NULL,
  copied_bytes BIGINT NOT NULL DEFAULT 0,
  is_copied BOOLEAN NOT NULL DEFAULT FALSE);

-- `ended_by` is the last attachment, whose detach is complete only once the session is gone. A
-- session's volumes are all in its `shared_pool`, or all in pools that are not shared, so that a
-- failover can hand the whole session over.
CREATE TABLE sessions (
  id TEXT PRIMARY KEY,
  tenant_id TEXT NOT NULL REFERENCES tenants,
  host_id TEXT REFERENCES hosts,
  node_id TEXT NOT NULL REFERENCES nodes,
  shared_pool TEXT NOT NULL DEFAULT '',
  protocol TEXT NOT NULL,
  dedicated BOOLEAN NOT NULL,
  state TEXT NOT NULL,
  last_device_id BIGINT NOT NULL DEFAULT 0,
  secret_generation BIGINT NOT NULL DEFAULT 1,
  ended_by TEXT UNIQUE,
  created_at BIGINT NOT NULL);
CREATE INDEX sessions_by_tenant ON sessions (tenant_id, id);
CREATE INDEX sessions_by_node ON sessions (node_id, tenant_id);
CREATE INDEX sessions_by_host ON sessions (host_id, tenant_id);
CREATE UNIQUE INDEX shared_sessions ON sessions
  (tenant_id, host_id, node_id, shared_pool, protocol)
  WHERE NOT dedicated AND state <> 'ending';

-- An attachment has either a host or a name.
CREATE TABLE attachments (
  id TEXT PRIMARY KEY,
  volume_id TEXT NOT NULL REFERENCES volumes,
  host_id TEXT REFERENCES hosts,
  name TEXT,
  session_id TEXT NOT NULL REFERENCES sessions,
  device_id BIGINT NOT NULL,
  protocol TEXT NOT NULL,
  mode TEXT NOT NULL,
  state TEXT NOT NULL,
  created_at BIGINT NOT NULL,
  UNIQUE (volume_id, host_id),
  UNIQUE (volume_id, name),
  UNIQUE (session_id, device_id));
CREATE INDEX attachments_by_host ON attachments (host_id, id);

-- See audit.h. `position` sorts by time, and `number` counts the events of a `series`: one role's
-- changes, or its refusals, in one tenant. IDs are empty where there is none.
CREATE TABLE audit (
  position TEXT PRIMARY KEY,
  tenant_id TEXT NOT NULL,
  series TEXT NOT NULL,
  number BIGINT NOT NULL,
  at BIGINT NOT NULL,
  request_id TEXT NOT NULL,
  token_id TEXT NOT NULL,
  role TEXT NOT NULL,
  address TEXT NOT NULL,
  action TEXT NOT NULL,
  host_id TEXT NOT NULL,
  volume_id TEXT NOT NULL,
  object_id TEXT NOT NULL,
  outcome TEXT NOT NULL,
  status BIGINT NOT NULL,
  code TEXT NOT NULL,
  body TEXT);
CREATE INDEX audit_by_tenant ON audit (tenant_id, position);
CREATE INDEX audit_by_series ON audit (series, number);

-- Filled only during an adoption or a check; see inventory.h.
CREATE TABLE node_objects (
  id TEXT PRIMARY KEY,
  kind TEXT NOT NULL,
  generation BIGINT NOT NULL,
  message JSON NOT NULL,
  scope TEXT NOT NULL,
  name TEXT);
CREATE INDEX node_objects_by_name ON node_objects (kind, scope, name);

CREATE TABLE node_files (
  id TEXT NOT NULL, pool TEXT NOT NULL, size_bytes BIGINT, has_unpublished BOOLEAN NOT NULL,
  PRIMARY KEY (id, pool));
