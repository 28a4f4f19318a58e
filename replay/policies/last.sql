-- The last evaluated epoch, whatever its score.
--
-- title: Last
-- caption: takes the last evaluated $unit
-- trait: no scores

SELECT run_id, max(epoch) AS epoch, max(epoch) AS stopped_at,
       CASE WHEN $rule_extend IS NOT NULL
            THEN 'the dev set played a part, since the task''s rule used it to end each run' END AS note
FROM curves
GROUP BY run_id
