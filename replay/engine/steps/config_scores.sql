-- A tuning rule's score for each config. The rule runs once for each policy and draw, and sees no other.

SELECT this_position AS position, this_draw AS draw, run_id::BIGINT AS run_id,
       max(score::DOUBLE) FILTER (isfinite(score::DOUBLE)) AS config_score, max(tie_break::DOUBLE) AS tie_break,
       min(reason::VARCHAR) AS objection, bool_and(finished) AS settled, max(needs_epoch::DOUBLE) AS rule_needs
FROM (SELECT DISTINCT position AS this_position, draw AS this_draw FROM entries WHERE position IN ($positions)),
LATERAL (
    WITH picks AS (
        SELECT run_id, task, language, seed, config, finished, draw, epoch, stopped_at, dev,
               CASE WHEN isfinite(dev) THEN $direction * dev END AS score
        FROM $candidates
        WHERE position = this_position AND draw IS NOT DISTINCT FROM this_draw
    )
    FROM ($rule)
    UNION ALL BY NAME
    SELECT NULL AS reason, NULL::BOOLEAN AS finished, NULL::DOUBLE AS needs_epoch, NULL::DOUBLE AS tie_break WHERE false
)
GROUP BY ALL
