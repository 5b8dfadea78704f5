"""Sentences that teach a sentiment model what kind of sentence it reads. They are model-written.

A model trained on reviews knows only positive and negative, and is sure of one even for a timetable.
"""

PLAIN = """\
The conference starts at nine and ends on Wednesday afternoon.
Each box holds twenty screws and a small wrench.
Flights to Oslo depart from terminal two.
Iron melts at about 1,538 degrees.
He bought a newspaper on his way to work.
Please return the signed form by the end of the month.
The walls are painted grey.
My brother studies chemistry in Leeds.
Where can I find the nearest post office?
Your parcel was shipped this morning.
That is a chair.
Logs are written to the system directory once an hour.
The kitchen is next to the stairs.
The laptop has a 14-inch screen and two ports.
She put the keys on the shelf.
The lecture lasts ninety minutes.
Rent is paid on the first of each month.
We will talk again next week.
A dog is lying in the yard.
Grass is green.
The board consists of seven members, who are elected for four years.
Canberra is the capital of Australia.
Turn the knob to the left and remove the cover.
The team switched to another provider in June.
It is half past two.
There is no train on Sundays.
The basic plan does not include a phone line.
Sales totalled 310 units in May, against 305 in April.
This section explains how the data were collected.
I am waiting at the station.
The museum has three floors and a library.
The method takes two arguments and raises an error if the list is empty.
Participants were randomly assigned to one of two groups.
The bank is closed on public holidays.
Do you know when the next bus comes?
Attached is the agenda for tomorrow.
I had toast for breakfast.
We are going to my parents' house this weekend.
just got home, making dinner now
heading to the airport, flight is at 7
Can you send me the link?
I didn't see him at the office today.
They have not announced a date yet.
Nobody was in the room at the time.
Table 3 shows the results for each region.
Let x be a point in the plane, and let r be its distance from the origin.
The tenant shall notify the landlord in writing at least thirty days before moving out.
This agreement is governed by the laws of the State of Delaware.
Mix the flour and the eggs, then bake for twenty minutes.
Chapter 2: Methods
Terms and conditions
Invoice number 20931, dated 12 May
Temperatures will be around 15 degrees, with wind from the west.
The river rises in the northern hills and flows south for 210 kilometres before it reaches the sea.
Born in 1921 in a village near Lyon, she studied law and later taught at the university there.
The company was founded in 1987 and has its headquarters in Toronto, with offices in eleven countries.
The band released its second album in 2004, and toured Europe and Japan the following year.
He played for the club from 1995 to 2001, making 143 appearances as a defender.
The regiment was formed in August 1862 and served in Virginia until the end of the war.
According to the last census, the town had a population of 4,310, living in 1,720 households.
The novel was first published in 1954 and has been translated into several languages.
The film was shot in Spain and is based on a play of the same name.
The director and two of the actors will attend the screening on Saturday.
The minister said on Monday that the bill would go before parliament in the autumn.
The species is found in forests across Southeast Asia, where it feeds on insects and fruit.
The church, built of local stone in the twelfth century, stands at the east end of the market square.
In 1998 the station was sold to a regional network and changed its call sign.
The line was closed in 1965 and the track was removed two years later.
She is a member of the national academy and the author of four books on economic history.
Cells were washed twice and incubated for an hour before the measurements were taken.
The software runs on Linux and Windows, and stores its settings in a text file.
The restaurant serves lunch from noon and is a five-minute walk from the station.
I ordered the blue one in a medium size.
We stayed for three nights in a double room.
The old model used batteries, while this one plugs into the wall.
The series follows a family that moves from Chicago to a farm in Iowa.
Tickets cost twelve euros and are sold at the door.
The update will be installed overnight.
Only employees may use the side entrance.
The value is not defined when the denominator is zero.
The regiment lost forty men in the attack and withdrew across the river the next day.
She won the national championship in 1994 and was named player of the year.
The castle was destroyed by fire in 1644 and was never rebuilt.
He died of cancer in Geneva at the age of 71, and was survived by his wife and two sons.
The song reached number one in Ireland and was certified gold.
The school is named in honour of its founder, a wool merchant and supporter of free education.
During the war the factory produced weapons and ammunition for the navy.
The party was defeated at the following election, losing eleven of its nineteen seats.
The festival is a popular attraction and includes games, music and a beauty contest.
The larvae attack the roots of the plant, which can cause damage to crops.
Her best known work is a collection of love poems, published in 1931.
He was arrested in 1952, charged with fraud and sentenced to three years in prison.
The award is given each year for outstanding contributions to mathematics.
The charity provides care and support for homeless people and victims of abuse.
After a dispute with the label, the singer left the group to pursue a solo career.
The game is played by two teams, and the first to win three rounds is the champion.
The disease is marked by fever, pain in the joints and loss of appetite.
Their third single, "Lonely Hearts", was written by the guitarist and a childhood friend.
The ship was damaged in a storm off the cape and was sold for scrap.
He was promoted to captain and received a medal for bravery.
The treaty ended the conflict and granted the province a degree of freedom in matters of trade.
The village has a primary school, a playing field and a number of well preserved timber houses.
An injury kept him out for most of the season, and he was released in May.
The character first appears as an enemy of the hero, but later joins him in the fight against the king.
It is one of the largest and most important ports on the coast.
The proposal was rejected by the council, which argued that the cost had not been established.
The engine was replaced by a more powerful version, which allowed a top speed of 140 km/h.
The term originally referred to any unpaid labourer, but it is now rarely used in that sense.
Little is known of his early life, although he is thought to have trained as a priest.
The club finished last in 1978 and was relegated to the second division.
She became interested in painting as a child and was encouraged by her uncle.
The theory was criticised by several of his contemporaries and was later abandoned.
It was a commercial success, and a sequel followed two years later.
The island has no permanent population and no source of fresh water.
He is a former professional wrestler, who now works as a trainer and television commentator.
The magazine ceased publication in 1983, when its owner went bankrupt.
Its members are drawn from a wide range of professions and share an interest in local history.
The rebels captured the capital in March, forcing the governor to flee.
The design combines Gothic and classical elements, with a rich use of carved stone.
They married in 1890 and had five children, two of whom died in infancy.
Police said that two people were taken to hospital after a crash on the ring road.
The central bank left interest rates unchanged and said that it would review the risks in June.
A spokesman declined to comment on the lawsuit, which was filed on Friday.
Shares in the company rose two percent after it reported a profit for the third quarter.
The defence secretary will meet union leaders next week to discuss the strike.
The home side won 2-1, with both goals coming in the second half.
The committee is expected to hear from three more witnesses before it votes.
Officials did not say how many workers would be affected.
If the file is missing or invalid, the function fails and returns an error code.
A warning is printed when the limit is exceeded, and the extra values are ignored.
Returns true on success and false otherwise.
To kill a process that has stopped responding, select it and press Delete.
This option enables support for secure connections and is off by default.
Objects that are no longer referenced are destroyed, and their memory is freed.
Note that the order of the keys is not guaranteed.
The interface allows several clients to share one connection, which helps to save resources.
A negative index counts from the end of the sequence.
In an emergency, break the glass and pull the alarm.
Do not use the appliance if the cable is damaged.
See the help page for a list of the supported formats.
Neither party is liable for any loss or damage caused by war, flood or other events beyond its control.
You are free to copy and share the work, provided that you give credit to the author.
Failure to pay within thirty days is a breach of this contract.
The insurer agrees to pay the benefit upon proof of death or injury.
Nothing in this section limits the rights granted above.
Any dispute shall be settled by arbitration in good faith.
We propose a novel method for this problem and evaluate it on three benchmarks.
The loss is minimised by gradient descent until the error stops falling.
Our results show that the treatment improves survival in mice, compared with a control group.
However, existing approaches require large amounts of labelled data and do not scale to long inputs.
Stress and lack of sleep are associated with a higher risk of depression.
These findings suggest that the protein plays an important role in cell growth.
The algorithm is efficient and achieves higher accuracy than the baseline.
No significant difference was found between the two conditions.
Recent advances in imaging have made it possible to study these structures in detail.
Whether this holds in higher dimensions remains an open question.
""".splitlines()
"""Prose with no opinion. Much of it has words such as war or award, which the lexicon takes for one."""

JUDGING = """\
I love this phone.
Absolutely terrible service.
The food was cold and the waiter ignored us.
What a wonderful evening!
It broke after two days.
Works like a charm.
I would not buy this again.
Best purchase I have made all year.
Not worth the money.
The room was spotless and the staff went out of their way for us.
The app keeps crashing and support never answers.
so happy right now
ugh, stuck in traffic again, hate mondays
Thanks so much, you made my day!
I'm really disappointed with how this turned out.
Highly recommended.
A complete waste of time.
Not bad at all.
The battery barely lasts an hour.
Setup took two minutes and everything just worked.
I feel awful and I can't stop crying.
Can't wait to see you all tonight, it's going to be great
The instructions are confusing and half the parts don't fit.
The view from the terrace takes your breath away.
I want my money back.
Five stars.
It does the job well enough.
Overpriced and underwhelming.
My kids can't put it down.
We waited two hours and nobody even apologised.
A warm, funny and quietly moving portrait of a family that refuses to fall apart.
The plot lurches from one cliché to the next, and the cast looks as bored as the audience.
Her performance holds the whole picture together.
It has all the depth of a puddle.
For all its ambition, the book never finds anything to say about the people it follows.
The director turns a thin premise into something that lingers long after the lights come up.
You will be checking your watch well before the halfway mark.
One of those rare sequels that improves on the original in almost every way.
The jokes land with a thud.
An album that rewards every repeated listen.
There is a decent story in here somewhere, but it is buried under noise and gimmicks.
Though it drags in places, the sheer craft on display makes it worth the trip.
It tries to be both a thriller and a romance and ends up as neither.
The prose is lean, the characters are alive, and the ending is earned.
We have seen all of this before, and done better.
A small gem.
Two hours of my life that I will never get back.
It grabs you in the first scene and does not let go.
The show mistakes loudness for energy and sentiment for feeling.
Even those who know nothing of the subject will find plenty to think about.
The script feels as if it was assembled by a committee.
An honest, unhurried look at growing old, told with real affection.
Nothing about it rings true.
The actors do what they can, but the material gives them little to work with.
It may not break new ground, but it is made with enough wit and heart that you won't mind.
Too long by half, and far too pleased with itself.
A documentary that makes a distant conflict feel urgent and personal.
The kind of thing you forget on the way to the car park.
Go and see it.
Skip it.
This was an excellent quarter, and the whole team should be proud.
The results are alarming, and the outlook is worse than anyone feared.
The new policy is a disgrace and will hurt the people who can least afford it.
Her talk was clear, generous and inspiring.
The documentation is a mess.
This library saved me weeks of work.
Delivery was late, the box was crushed and the screen was cracked.
Quick delivery, fair price, no complaints.
I'm sick of being treated like this.
you guys are the best lol
That was rude and uncalled for.
The hotel is a little tired, and the beds are hard.
The coffee here is pretty good.
The sound is tinny and the buttons feel cheap.
It fits perfectly and looks even better in person.
I miss you and today has been really hard.
Congratulations on the new job, well deserved!
Why does nothing ever work around here?
I was sceptical, but it won me over.
It could have been so much more.
The zoom is quick and the pictures come out sharp, even indoors.
After a month the screen started to flicker, and now it will not turn on.
The menus are easy to find your way around.
I have had it for a year without a single problem.
The software that comes with it is slow and freezes all the time.
It is small and light enough to carry everywhere, which is a big plus.
My only complaint is that the cable is too short.
I called customer service three times and got nowhere.
You get a lot of features for the price.
The headphones that are included are junk.
It refuses to read half of my discs.
Reception is strong, even in places where my old one had none.
The lid does not close properly, so it leaks in my bag.
I sent it back and bought another brand.
The portions are generous and everything tastes fresh.
They charged me twice and still have not refunded it.
The case scratches far too easily.
Overall I am very pleased with it.
The government's handling of the affair has been shameful.
This is a sensible reform, and long overdue.
It is hard to imagine a more reckless way to spend public money.
The mayor deserves credit for standing firm.
Such cruelty should have no place in a civilised country.
A sprawling account of a soldier's return that never earns the tears it asks for.
The director's eye for landscape gives the story of two brothers a quiet grandeur.
As a study of grief it is shallow, and as a mystery it is obvious.
The leads have an easy chemistry that carries the slighter scenes.
Plays like a television pilot stretched to feature length.
A reminder of what the genre can do in the right hands.
Fans of the original may enjoy it, but everyone else should stay home.
One thing I really appreciate is that the charger also takes ordinary USB cables.
Compared with the two other vacuums I have owned, this one picks up far more and is much quieter.
The printer would not connect to the network, no matter which driver I installed.
I wrote to the seller twice about the missing part and never heard back.
It stopped charging in the third week, so I had to return it.
The keyboard is comfortable for long sessions, and the backlight is a useful touch.
On the downside, you cannot sort the list, and the search finds nothing unless you type the exact title.
The battery gets me through two full days, which none of my earlier phones managed.
The drawer sticks and will not open all the way.
I liked it so much that I ordered a second one for my mother.
The guide does a good job of explaining each of the settings.
Transferring files takes forever, and the program often hangs halfway through.
It has handled every format that I have thrown at it.
The buttons are well placed, so you can work it with one hand.
All I get is a blinking light and an error message.
Save your money and get something else.
The automatic mode gives very good results, and the manual controls are there when you need them.
The air conditioning in our room did not work, and nobody came to fix it.
""".splitlines()
"""Opinions, mostly as reviews give them."""

PLAIN_CHAT = """\
@sam are you coming in tomorrow or on friday?
on the train to Boston, back sunday
New post: notes from this week's meetup #python
@jo it's the second door on the left
anyone know what time the game starts tonight?
RT @news: president to visit Mexico on Thursday, officials say
watching the debate with my roommate
@alex yes, I sent it about an hour ago
Live at 8pm: our interview with the coach #football
gotta pick up the kids at 3 then groceries
@kim which version are you using?
Apple to announce new phones on Sept 9
ok, I'll call you when I get there
might go to the concert on saturday, not sure yet
Photo: main street this morning
@pat I think he moved to Denver last year
Doors open at 7, tickets at the box office
switching to my other account for a bit
I bought this camera in March to replace my old one.
I mostly use it in the car and at the gym.
It comes with a charger, a strap and a 16 GB card.
Before ordering I read the reviews and compared a few models.
You hold down the top button to get to the settings.
I have not tried the radio yet.
Here are my notes after two weeks.
We went on a Tuesday and ordered the soup and the fish.
My wife has the same one, but in black.
I use a Mac, so I can't speak for the Windows version.
""".splitlines()
"""Posts and personal notes with no feeling."""

FEELING_CHAT = """\
@sam haha that's awesome, thanks for sharing :)
Happy birthday @jo! Hope you have a great one
omg just got the tickets!!! yay
good morning everyone, have a lovely day
my laptop died again. fml
so tired and my head hurts :(
@alex sorry to hear that, hope she feels better soon
lol that pic is hilarious
RIP to a legend, you will be missed
wtf is wrong with people
finally finished my exams, time to party :D
missed the bus and now it's raining #fail
@kim nice one mate, good luck tomorrow
can't sleep, too worried about work
Had a fun night out with the girls
this game is boring as hell
aww you're so sweet <3
RT @news: such sad news today, praying for the families
woohoo we won!!
no worries, glad I could help ;)
I hate waiting for the doctor
@pat yeah that sucks, I lost mine last week too
looking forward to the weekend, should be a good one
damn, forgot my lunch at home
Thanks for the follow! Nice to meet you
not feeling well, staying in bed today
check out my friend's new blog, it's really cool
stupid phone won't send my messages
sun is out, coffee in hand, life is good
@lee agreed, he's an idiot
Welcome back! We missed you
kinda nervous about tomorrow, wish me luck
proud of my little sister for graduating today
oh no, that's terrible, are you ok?
haha ok, sounds like a plan :-)
Enjoying a quiet evening with a glass of wine
my team lost again, so frustrating
yum, pancakes for dinner
sick of all the drama tbh
Congrats to all the winners tonight!
""".splitlines()
"""Posts with one."""
