-- @description: One row for each order, with the customer's country.
-- @warning: row_count AS EXPECTED OVER LAST 1d OF day BY country
-- @warning: mean(amount) BETWEEN 56 AND 63 OVER LAST 1d OF day
-- @warning: distribution(status) STABLE(0.12) OVER LAST 1d OF day VERSUS 14d AGO
-- @audit: reconcile_count(raw.orders)
-- @constraint: order_id PRIMARY KEY
SELECT order_id, customer_id, day, status, channel, country, amount, net_amount
FROM staging.orders
LEFT JOIN raw.customers USING (customer_id)
