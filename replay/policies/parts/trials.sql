-- Each run of a search as one of Optuna's trials, with its `turn`. Reads `seen`, which is like `curves`.
--
-- Turns follow the runs' starts. Where those leave the order open, several are drawn, and each is a `search` of
-- its own. A run's lot comes from its dev curve, and so owes nothing to its name. A trial fails if it has no finite
-- dev score.

WITH runs AS MATERIALIZED (
    SELECT run_id, search, config, started, max(epoch) AS last_epoch, count(score) = 0 AS fails, count(*) AS evaluations,
           bool_or(cut_short) AS cut_short, bit_xor(md5_number(concat(epoch, '/', dev))) AS curve
    FROM seen
    WHERE dev IS NOT NULL
    GROUP BY run_id, search, config, started
),
searches AS (
    SELECT search, count(started) = count(*) AS is_timed,
           $order != 'name' AND count(*) > greatest(1, if(is_timed, count(DISTINCT started), 0)) AS is_open
    FROM runs
    GROUP BY search
),
-- Fewer orders for more evaluations keep the cost within bounds. A draw of a dev set has one order.
orders AS (
    SELECT unnest(range(CASE WHEN $size IS NOT NULL THEN 1
                             ELSE coalesce($orders, least(50, greatest(1, 3000000 // sum(evaluations))))::BIGINT END)) AS number
    FROM runs
)
SELECT run_id, search * 10000 + number AS search, CASE WHEN is_open THEN number END AS draw, last_epoch, fails, cut_short,
       row_number() OVER (
           PARTITION BY runs.search, number
           ORDER BY CASE WHEN $order = 'name' THEN config WHEN is_timed THEN started END,
                    md5(concat_ws('/', number, curve)), run_id) AS turn
FROM runs JOIN searches USING (search) JOIN orders ON is_open OR number = 0
