-- @description: Every order, loaded once from the shop's daily exports.
-- @kind: append
-- @unique_key: order_id
-- @incremental: placed_at
-- @constraint: order_id PRIMARY KEY
-- @constraint: amount > 0
-- @audit: max(amount) < 2000  -- an export in cents must never land
-- @warning: row_count AS EXPECTED OVER LAST 1d OF placed_at
-- @warning: freshness(placed_at, 2d)
-- @warning: COLUMNS(*) NULL_PERCENT AS EXPECTED OVER LAST 1d OF placed_at
SELECT order_id, customer_id, placed_at, status, channel, amount::DECIMAL(12, 2) AS amount
FROM read_csv('data/orders/*.csv', header = true, delim = ',', quote = '"', escape = '"')
WHERE placed_at > getvariable('incr_last_value')::TIMESTAMP
