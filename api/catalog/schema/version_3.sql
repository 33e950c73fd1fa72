ALTER TABLE holders RENAME TO subscriptions;
ALTER TABLE ailing_volumes RENAME TO volume_health;
ALTER TABLE pools ADD COLUMN shares_thick BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE pools ADD COLUMN least_volume_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE pools ADD COLUMN refused_tenants BIGINT NOT NULL DEFAULT 0;
ALTER TABLE node_files ADD COLUMN is_damaged BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE nodes ADD COLUMN nvme_tcp TEXT NOT NULL DEFAULT '[]';

-- See model/abilities.h.
ALTER TABLE hosts ADD COLUMN abilities TEXT;
ALTER TABLE hosts ADD COLUMN reported_from TEXT;

-- When the move was ordered, in microseconds since 1970.
ALTER TABLE moves ADD COLUMN ordered_us BIGINT NOT NULL DEFAULT 0;

-- See audit_usage.h. An event's `bytes` are what it is charged. To spare the upgrade a rewrite of the
-- whole trail, earlier events have none, and `number` stays, unused. A `day` counts from 1970, in UTC.
-- `note` is the position of the newest event that tells of the series having been trimmed.
DROP INDEX audit_by_series;
ALTER TABLE audit ADD COLUMN bytes BIGINT;
CREATE INDEX audit_by_group ON audit (series, action, at, position);

CREATE TABLE audit_series (series TEXT PRIMARY KEY, bytes BIGINT NOT NULL, note TEXT);

CREATE TABLE audit_groups (
  series TEXT NOT NULL,
  action TEXT NOT NULL,
  day BIGINT NOT NULL,
  events BIGINT NOT NULL,
  bytes BIGINT NOT NULL,
  PRIMARY KEY (series, action, day));
INSERT INTO audit_groups SELECT series, action, at / 86400, count(*),
  sum(1024 + 2 * coalesce(length(body), 0)) FROM audit GROUP BY series, action, at / 86400;
INSERT INTO audit_series (series, bytes) SELECT series, sum(bytes) FROM audit_groups GROUP BY series;

-- At most one row. A migration adds none, since an import fills tables that are empty.
CREATE TABLE tenant_defaults (
  quota_capacity_bytes BIGINT NOT NULL,
  quota_volumes BIGINT NOT NULL,
  quota_snapshots BIGINT NOT NULL,
  quota_sessions BIGINT NOT NULL,
  quota_queue_pairs BIGINT NOT NULL,
  quota_memory_regions BIGINT NOT NULL,
  quota_pinned_bytes BIGINT NOT NULL,
  qos TEXT NOT NULL,
  policy_id TEXT REFERENCES qos_policies);

-- The defaults as they were when the tenant was created, in JSON, or NULL if none was set.
ALTER TABLE tenants ADD COLUMN defaults TEXT;
