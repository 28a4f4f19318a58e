-- Each run of a search as one of Optuna's trials, with its `turn`. Reads `seen`, which is parts/reports.sql.
--
-- Turns follow the runs' starts. Where those leave the order open, several are drawn, and each is a `search` of
-- its own. A run's lot comes from its dev curve, and so owes nothing to its name. A trial fails if it has no finite
-- dev score.
--
-- Steps join by LEFT JOIN and look across a search by window, where an inner join would do. DuckDB takes each inner
-- join to multiply the rows, and would then build its hash tables from all the scores.

-- A run ends where the task's rule ends it. Its recording may go on, for the sake of other policies, or be `cut_short`.
WITH rule_ends AS (
    SELECT run_id, needs_epoch + 1 - $first_epoch AS ends_at, stopped_at IS NULL AS cut_short
    FROM ({{devset}})
    WHERE $budget IS NOT NULL
),
lengths AS (
    SELECT run_id, max(epoch) AS last_epoch, count(score) = 0 AS fails, count(*) AS evaluations
    FROM seen LEFT JOIN rule_ends USING (run_id)
    WHERE $budget IS NULL OR epoch <= coalesce(ends_at, epoch)
    GROUP BY run_id
),
runs AS MATERIALIZED (
    SELECT * EXCLUDE (ends_at) REPLACE (ends_at IS NOT NULL AND cut_short AS cut_short),
           count(started) OVER rivals = count(*) OVER rivals AS is_timed,
           $order != 'name' AND count(*) OVER rivals > greatest(1, if(is_timed, count(DISTINCT started) OVER rivals, 0)) AS is_open
    FROM lengths LEFT JOIN ({{parts/rivals}}) USING (run_id) LEFT JOIN rule_ends USING (run_id)
    WINDOW rivals AS (PARTITION BY search)
),
-- Hashing every score takes longer than the pruner, so only an open order has lots.
lots AS (
    SELECT run_id, bit_xor(md5_number(concat(epoch, '/', dev))) AS curve
    FROM seen JOIN (FROM runs WHERE is_open) USING (run_id)
    WHERE epoch <= last_epoch
    GROUP BY run_id
),
-- Fewer orders for more evaluations keep the cost within bounds. A draw of a dev set has one order.
orders AS (
    SELECT CASE WHEN $size IS NOT NULL THEN 1
                ELSE coalesce($orders, least(50, greatest(1, 3000000 // sum(evaluations))))::BIGINT END AS drawn
    FROM runs
)
SELECT run_id, search * 10000 + number AS search, CASE WHEN is_open THEN number END AS draw, last_epoch, fails, cut_short,
       row_number() OVER (
           PARTITION BY repeated.search, number
           ORDER BY CASE WHEN $order = 'name' THEN config WHEN is_timed THEN started END,
                    CASE WHEN is_open THEN md5(concat_ws('/', number, curve)) END, run_id) AS turn
FROM (SELECT *, unnest(range(if(is_open, drawn, 1))) AS number FROM runs LEFT JOIN lots USING (run_id) CROSS JOIN orders) AS repeated
