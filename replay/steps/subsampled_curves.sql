-- `curves` once for each draw of `size` dev examples, as runs numbered run_id * draws + draw.

WITH judged AS (
    SELECT whole_curves.*, correct, bit_length(correct) AS examples
    FROM whole_curves
    LEFT JOIN (FROM outcomes WHERE split = $select_split) USING (run_id, epoch)
    WHERE phase = 'main' AND dev IS NOT NULL
    QUALIFY bool_and(coalesce(examples >= $size, false)) OVER (PARTITION BY run_id)
),
-- A draw keeps the same examples at every epoch, and a larger size adds to a smaller one's.
shuffled AS (
    SELECT examples, draw, example,
           row_number() OVER (PARTITION BY examples, draw ORDER BY md5_number(concat_ws('/', $seed, examples, draw, example))) AS place
    FROM (SELECT examples, unnest(range(examples)) AS example FROM (SELECT DISTINCT examples FROM judged))
    CROSS JOIN range($draws) AS draws(draw)
),
masks AS (
    SELECT examples, draw, string_agg((place <= $size)::INTEGER, '' ORDER BY example)::BIT AS mask
    FROM shuffled
    GROUP BY examples, draw
)
SELECT * EXCLUDE (correct, examples, draw, mask, accuracy)
         REPLACE (run_id::BIGINT * $draws + draw AS run_id, accuracy AS dev, accuracy AS score)
FROM (SELECT *, bit_count(correct & mask) / $size AS accuracy FROM judged JOIN masks USING (examples))
